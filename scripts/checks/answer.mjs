// The reply of the checks' services.

/** `?status=N` sets the status, and `?type=T` makes it a stream of that type. */
export function answer(query, response) {
  response.writeHead(Number(query.get("status") ?? 200), { "content-type": query.get("type") ?? "text/plain" });
  if (query.has("type")) response.write("data: a\n\n");
  response.end("ok");
}
