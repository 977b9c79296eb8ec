// Prints the answers of a secretserver.Server's /check, /stream and /socket.
import { once } from "node:events";
import { connect } from "node:http2";
import { text } from "node:stream/consumers";

const url: string = process.argv[2];
const headers: Record<string, string> = { authorization: `Bearer ${process.env.GITHUB_TOKEN}` };

const session = connect(url);
process.stdout.write(await text(session.request({ ":path": "/check", ...headers })));
session.close();

const response: Response = await fetch(`${url}/stream`, { headers });
for await (const chunk of response.body!.pipeThrough(new TextDecoderStream())) {
  process.stdout.write(chunk);
  if (chunk === "first\n") await fetch(`${url}/release`, { headers });
}

const socket = new WebSocket(`${url}/socket`, { headers });
await once(socket, "open");
socket.send("hello");
console.log((await once(socket, "message"))[0].data);
