// The server's HTTP API. Paths are relative, so the dashboard also works under a proxy's prefix.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** A template tag that keeps each value within its own segment of the path. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export async function request(method, address, body, root = "v1/") {
  const isJson = body !== undefined && !(body instanceof FormData);
  let response;
  try {
    response = await fetch(root + address, {
      method,
      body: isJson ? JSON.stringify(body) : body,
      headers: isJson ? { "Content-Type": "application/json" } : {},
    });
  } catch {
    throw new ApiError(0, "The server cannot be reached.");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  if (response.status === 401 && address !== "access") dispatchEvent(new Event("signed-out"));
  throw new ApiError(response.status, answer?.detail ?? `The server answered ${response.status}.`);
}

export const get = (address) => request("GET", address);
export const post = (address, body = {}) => request("POST", address, body);

/** The JSON Schema of a request's body, by its name in the OpenAPI document. */
export const schemaOf = async (name) => (await request("GET", "openapi.json", undefined, "")).components.schemas[name];

/** A multipart body from fields, lists of files and blanks, which are left out. */
export function formData(fields) {
  const form = new FormData();
  for (const [name, given] of Object.entries(fields)) {
    for (const value of [given].flat()) if (value) form.append(name, value);
  }
  return form;
}
