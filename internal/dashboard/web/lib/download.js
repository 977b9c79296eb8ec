/**
 * Saves content as a file. Its type is always opaque, so that a sandbox's file cannot open as a page of this origin.
 * @param {BlobPart[]} content
 * @param {string} fileName
 */
export function saveFile(content, fileName) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(content, { type: "application/octet-stream" }));
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
