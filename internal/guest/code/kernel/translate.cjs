// Rewrites a cell for kernel.cjs. Its declarations become global variables, so a later cell can declare them again.
// Its statements become a generator that yields at each top-level await, so SIGINT can break a loop after one.
"use strict";

// The user's code may declare any of these names.
const { JSON, Map, Object } = globalThis;
const internalRequire = /** @type {(id: string) => any} */ (require);
// The parser of Node's own REPL, which accepts the syntax of that version.
const acorn = internalRequire("internal/deps/acorn/acorn/dist/acorn");

/** @typedef {{type: string, start: number, end: number, [field: string]: any}} SyntaxNode */
/** @typedef {{start: number, end: number, text: string}} Edit */

/** Returns the names that a binding pattern declares. @param {SyntaxNode | null} pattern @returns {string[]} */
function listBoundNames(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  return (pattern.properties || pattern.elements || [pattern.left || pattern.argument || pattern.value]).flatMap(listBoundNames);
}

/** Calls enter and then leave for node and each descendant. enter returns false to skip a node's descendants and leave.
 * @param {SyntaxNode} node @param {SyntaxNode} parent
 * @param {(node: SyntaxNode, parent: SyntaxNode) => boolean} enter @param {(node: SyntaxNode) => void} leave */
function visitNodes(node, parent, enter, leave) {
  if (!enter(node, parent)) return;
  for (const child of Object.values(node).flat()) {
    if (child && typeof child.type === "string") visitNodes(child, node, enter, leave);
  }
  leave(node);
}

/** Applies edits, which do not overlap, and keeps the line numbers. Edits at one offset keep their order.
 * @param {string} source @param {Edit[]} edits */
function applyEdits(source, edits) {
  let output = "";
  let offset = 0;
  for (const { start, end, text } of edits.sort((a, b) => a.start - b.start)) {
    output += source.slice(offset, start) + text + source.slice(start, end).replace(/[^\n]/g, "");
    offset = end;
  }
  return output + source.slice(offset);
}

/** Returns a statement that assigns the bindings of an import declaration. @param {SyntaxNode} node @param {string} source */
function translateImport(node, source) {
  const attributes = source.slice(node.source.end, node.end).replace(/^\s*(with|assert)|;$/g, "").replace(/\s+/g, " ").trim();
  const load = `yield __load(${node.source.raw}${attributes ? `, { with: ${attributes} }` : ""})`;
  const assignments = node.specifiers.map((/** @type {SyntaxNode} */ { type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name} = __module;`;
    const name = JSON.stringify(imported ? imported.name || imported.value : "default");
    return `${local.name} = __berth.getExport(__module, ${name}, ${node.source.raw});`;
  });
  return `{ const __module = ${load}; ${assignments.join(" ")} }`;
}

/** @param {string} cell @returns {SyntaxNode} */
function parseCell(cell) {
  const ecmaVersion = parseInt(acorn.version, 10) >= 8 ? "latest" : 2020;
  try {
    return acorn.parse(cell, { ecmaVersion, allowAwaitOutsideFunction: true, allowImportExportEverywhere: true, allowHashBang: true });
  } catch (/** @type {any} */ { message, loc: { line, column } }) {
    const stack = `${cell.split("\n")[line - 1]}\n${" ".repeat(column)}^\nSyntaxError: ${message}`;
    throw Object.assign(new SyntaxError(message), { stack });
  }
}

/** Puts parentheses around a cell that is an object literal, which would otherwise be a block. @param {string} cell */
function wrapObjectLiteral(cell) {
  if (!/^\s*\{.*\}\s*$/s.test(cell)) return cell;
  try {
    return parseCell(`(${cell})`).body[0].expression.type === "ObjectExpression" ? `(${cell})` : cell;
  } catch {
    return cell;
  }
}

/** Rewrites a cell as the names that it declares, a script of its functions, and a script whose value is a generator function.
 * @param {string} code */
function translateCell(code) {
  const cell = wrapObjectLiteral(code);
  const program = parseCell(cell);
  let source = cell.replace(/^#!/, "//");
  const renameImport = (/** @type {SyntaxNode} */ { type, start }) => {
    const isDynamicImport = type === "ImportExpression" || type === "Import";
    if (isDynamicImport) source = `${source.slice(0, start)}__load${source.slice(start + "import".length)}`;
    return true;
  };
  if (source.includes("import")) visitNodes(program, program, renameImport, () => {});

  /** @type {string[]} */
  const names = [];
  /** @type {Edit[]} */
  const edits = [];
  /** @type {SyntaxNode[]} */
  const functions = [];
  const replace = (/** @type {number} */ start, /** @type {number} */ end, text = "") => void edits.push({ start, end, text });
  const insert = (/** @type {number} */ offset, /** @type {string} */ text) => replace(offset, offset, text);
  /** The text that each node needs after it. @type {Map<SyntaxNode, string>} */
  const suffixes = new Map();
  const appendTo = (/** @type {SyntaxNode} */ node, /** @type {string} */ text) => suffixes.set(node, text + (suffixes.get(node) || ""));

  /** @param {SyntaxNode} node @param {SyntaxNode} parent @param {boolean} isTopLevel */
  const translateVariables = (node, parent, isTopLevel) => {
    if (node.kind !== "var" && !(isTopLevel && (node.kind === "let" || node.kind === "const"))) return;
    const isLoopVariable = parent.left === node;
    replace(node.start, node.start + node.kind.length, isLoopVariable ? "" : "void (");
    for (const declarator of node.declarations) {
      names.push(...listBoundNames(declarator.id));
      if (!declarator.init && node.kind === "let") appendTo(declarator.id, " = undefined");
    }
    const needsSemicolon = parent.init !== node && cell[node.end - 1] !== ";";
    if (!isLoopVariable) appendTo(node.declarations[node.declarations.length - 1], needsSemicolon ? ");" : ")");
  };

  /** @param {SyntaxNode} node @param {SyntaxNode} parent */
  const enter = (node, parent) => {
    const isTopLevel = parent === program || parent.type.startsWith("Export");
    const { type, start, end } = node;
    if (parent.await && parent.left === node) return false;
    if (parent.await && parent.body === node) {
      const target = source.slice(parent.left.start, parent.left.end).replace(/\n/g, " ");
      const binding = parent.left.type === "VariableDeclaration" ? `${target} = __item.value` : `(${target} = __item.value)`;
      insert(start, `{ const __item = yield __step; if (__item.done) break; ${binding}; `);
      appendTo(node, "}");
    }
    if (type === "ForOfStatement" && node.await) {
      replace(start, node.left.end, "for (const __step");
      const keywordEnd = source.indexOf("of", node.left.end) + "of".length;
      insert(keywordEnd, " __berth.listSteps(");
      appendTo(node.right, ")");
    } else if (type === "AwaitExpression") {
      // The call keeps a line that starts with await from continuing the line before it.
      replace(start, start + "await".length, "__berth.pass(yield (");
      appendTo(node, "))");
    } else if (type === "VariableDeclaration") {
      translateVariables(node, parent, isTopLevel);
    } else if (type === "ImportDeclaration") {
      names.push(...node.specifiers.map((/** @type {SyntaxNode} */ specifier) => specifier.local.name));
      replace(start, end, translateImport(node, source));
      return false;
    } else if (type === "ExportNamedDeclaration") {
      replace(start, node.declaration ? node.declaration.start : end, ";");
      return Boolean(node.declaration);
    } else if (type === "ExportDefaultDeclaration") {
      replace(start, source.indexOf("default", start) + "default".length, node.declaration.id ? ";" : ";exports.default =");
    } else if (type === "FunctionDeclaration" && isTopLevel && node.id) {
      names.push(node.id.name);
      functions.push(node);
      replace(start, end, ";");
      return false;
    } else if (type === "ClassDeclaration" && isTopLevel && node.id) {
      names.push(node.id.name);
      insert(start, `;${node.id.name} = `);
      appendTo(node, ";");
    } else if (type === "ExpressionStatement" && node === program.body[program.body.length - 1]) {
      insert(start, ";return ");
    }
    if (!type.includes("Function") && type !== "StaticBlock") return true;
    leave(node);
    return false;
  };
  /** @param {SyntaxNode} node */
  const leave = (node) => {
    const suffix = suffixes.get(node);
    if (suffix) insert(node.end, suffix);
  };
  for (const statement of program.body) visitNodes(statement, program, enter, leave);

  const gaps = functions.map(({ start }, index) => ({ start: index ? functions[index - 1].end : 0, end: start, text: "" }));
  const isStrict = program.body.length > 0 && program.body[0].directive === "use strict";
  const functionSource = applyEdits(source.slice(0, gaps.length ? functions[gaps.length - 1].end : 0), gaps);
  return {
    names,
    functionScript: functionSource && (isStrict ? '"use strict";' : "") + functionSource,
    bodyScript: `(function* () {${applyEdits(source, edits)}\n})`,
  };
}

module.exports = { translateCell };
