// Stored settings and options, as people read them.

import { confidence, words } from "./format.js";

const NAMES = {
  num_fewshot: "Examples in a prompt",
  fewshot_seed: "Seed of the examples",
  fewshot_as_multiturn: "Examples as turns of a chat",
  task_args: "Task's arguments",
  conditions: "Generation and grading",
  level: "Confidence",
  bank_version: "Bank's version",
  paper: "Fit the paper's method too",
  sampled: "The model samples",
};
// Free text may hold a key, so the server keeps only a digest of it. That tells a reader nothing.
const isDigest = (value) => typeof value === "string" && /^[0-9a-f]{12}$/.test(value);

function inWords(value) {
  if (value == null || value === "none" || isDigest(value)) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(inWords).filter(Boolean).join(", ");
  if (typeof value !== "object") return String(value);
  const parts = Object.entries(value).map(([name, part]) => [name.replaceAll("_", " "), inWords(part)]);
  return parts.filter(([, text]) => text).map((part) => part.join(" ")).join(", ");
}

export const nameOf = (setting) => (Object.hasOwn(NAMES, setting) ? NAMES[setting] : words(setting));

/** `[name, text]` for each setting that says something. */
export const readable = (settings) =>
  Object.entries(settings)
    .map(([name, value]) => [nameOf(name), name === "level" && typeof value === "number" ? confidence(value) : inWords(value)])
    .filter(([, text]) => text);

const OURS = /^((baseline-)?(settings|conditions|metric)|bar|better|subset):/;
export const AT_MOST_TAG = "bar:at-most";
export const LOWER_TAG = "better:lower";

/** Runners record how they scored in tags of their own. */
export const usersTags = (tags) => tags.filter((tag) => !OURS.test(tag));

// A run from a form may be fed through pipes, where nothing renews a lease. Every command offered for it reclaims.
export const LONGEST_LEASE = 366 * 86400;
