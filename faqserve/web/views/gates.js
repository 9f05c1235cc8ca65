// The bar of a gate that a form states as a margin.

import { path, post } from "../api.js";

// A threshold must lie strictly inside the scale. This is less than the server's allowance for a tie.
const INSIDE = 1e-14;

async function scoreOf(bank, reference, { average, subset }) {
  const found = await post(path`banks/${bank.name}/rows/score`, { model: reference, version: bank.version, average, subset });
  if (found.score == null) throw new Error(`'${reference}' has no full run on the bank '${bank.name}', so a margin cannot count from it.`);
  return found;
}

/** The threshold that lies `margin` on the worse side of a reference's full run or, without a reference, of no difference. */
export async function barFor(bank, { reference, margin, isLower, ...questions }) {
  const { score, error } = reference ? await scoreOf(bank, reference, questions) : { score: 0 };
  const [low, high] = reference ? bank.scale : [bank.scale[0] - bank.scale[1], bank.scale[1] - bank.scale[0]];
  const step = INSIDE * Math.max(Math.abs(low), Math.abs(high));
  return { threshold: Math.min(Math.max(score + (isLower ? margin : -margin), low + step), high - step), threshold_error: error || undefined };
}
