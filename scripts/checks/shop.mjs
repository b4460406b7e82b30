// A service in a process of its own, which waits for a store through a pool of connections. It prints its port.
// The argument is the pool's size. `?ms=N` makes a call of that length, and `?status=N` sets the status.

import { once } from "node:events";
import http from "node:http";
import net from "node:net";

import { answer } from "./answer.mjs";

const store = net.createServer((socket) => socket.on("data", (ms) => setTimeout(() => socket.write("ok"), Number(ms))));
await once(store.listen(0, "127.0.0.1"), "listening");
const idle = Array.from({ length: Number(process.argv[2]) }, () => net.connect(store.address().port, "127.0.0.1"));
const waiting = [];

const service = http.createServer(async (request, response) => {
  const query = new URL(request.url, "http://service").searchParams;
  const connection = idle.pop() ?? (await new Promise((resolve) => waiting.push(resolve)));
  connection.write(query.get("ms") ?? "0");
  await once(connection, "data");
  if (waiting.length > 0) waiting.shift()(connection);
  else idle.push(connection);
  answer(query, response);
});
await once(service.listen(0, "127.0.0.1"), "listening");
console.error(service.address().port);
