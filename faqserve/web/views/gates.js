// The bar of a gate that a form states as a margin.

import { get, path, post, withQuery } from "../api.js";

// A threshold must lie strictly inside the scale. This is less than the server's allowance for a tie.
const INSIDE = 1e-14;

async function scoreOf({ name, version }, model, { average, subset, sampled }) {
  const [row] = (await get(withQuery(path`banks/${name}/rows`, { model, version }))).items.filter((one) => one.name === model && !one.info.catalog);
  const { score, error } = row ? await post(path`banks/${name}/rows/score`, { model, version, average, subset }) : {};
  if (score == null) throw new Error(`The bank '${name}' has no full run of its own of '${model}', so a margin cannot count from it.`);
  // A row that does not say whether it was sampled was most likely made as this run is.
  return { score, error: (row.sampled ?? sampled) && error };
}

/** The threshold that lies `margin` on the worse side of a reference's full run or, without a reference, of no difference. */
export async function barFor(bank, { reference, margin, isLower, ...run }) {
  const { score, error } = reference ? await scoreOf(bank, reference, run) : { score: 0 };
  const [low, high] = reference ? bank.scale : [bank.scale[0] - bank.scale[1], bank.scale[1] - bank.scale[0]];
  const step = INSIDE * Math.max(Math.abs(low), Math.abs(high));
  return { threshold: Math.min(Math.max(score + (isLower ? margin : -margin), low + step), high - step), threshold_error: error || undefined };
}
