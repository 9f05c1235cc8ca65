// The server's HTTP API. Paths are relative, so the dashboard also works under a proxy's prefix.

import { inPlainWords } from "./errors.js";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** For commands, which cannot use a relative path. */
export const serverUrl = () => new URL(".", location.href).href.replace(/\/$/, "");

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** A template tag that keeps each value within its own segment of the path. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

async function send(method, address, body, root = "v1/", headers = {}) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const response = await fetch(root + address, {
    method,
    body: isJson ? JSON.stringify(body) : body,
    headers: isJson ? { "Content-Type": "application/json", ...headers } : headers,
  }).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401 && address !== "access") dispatchEvent(new Event("signed-out"));
  const detail = (await response.json().catch(() => null))?.detail;
  throw new ApiError(response.status, detail ? inPlainWords(detail) : `The server answered ${response.status}.`);
}

function unreachable() {
  throw new ApiError(0, "The server cannot be reached.");
}

export async function request(...parts) {
  const response = await send(...parts);
  return response.status === 204 ? null : response.json().catch(unreachable);
}

/** A plain link would fail in silence, or save the error as the file. */
export async function save(address, name) {
  const response = await send("GET", address);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob().catch(unreachable));
  link.download = name ?? /filename="(.*)"/.exec(response.headers.get("Content-Disposition"))?.[1] ?? "";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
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
