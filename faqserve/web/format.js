export const count = (value) => (value == null ? "–" : value.toLocaleString("en-US"));

// Scores, levels and shares follow the rules of faqserve_client/_views/formatting.py.

const NOISE = 1e-12;
const [DIGITS, MOST_DIGITS] = [3, 6];

/** Never rounded, since 99.99999% must not become 100%. */
export const confidence = (level) => level.toLocaleString("en-US", { style: "percent", maximumFractionDigits: Math.max(2, -Math.floor(Math.log10(1 - level))) });

/** Only nothing is 0%, and only everything is 100%. More than everything is a number of full runs. */
export function share(part) {
  if (part > 1) return part < 1.05 ? "just over 1 run" : `${part.toLocaleString("en-US", { minimumFractionDigits: 1, maximumFractionDigits: 1 })} runs`;
  if (part === 0 || part === 1 || (part >= 0.1 && part <= 0.99)) return `${(100 * part).toFixed(0)}%`;
  return part < 0.001 ? "under 0.1%" : `${(100 * Math.min(part, 0.999)).toFixed(1)}%`;
}

/** In the currency of the user's prices, with two decimals or three significant digits. */
export function money(cost) {
  if (cost == null) return "–";
  const decimals = Math.min(Math.max(2, 2 - Math.floor(Math.log10(cost || 1))), 9);
  return cost.toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

export const ratio = (value) => (value == null ? "–" : `${value.toFixed(2)}×`);

const decimalsFor = (scale, digits) => Math.min(Math.max(0, digits - Math.round(Math.log10(scale[1] - scale[0]))), 100);

export const fixed = (value, decimals) => value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "").replace("-", "−");

/** With as many decimals as show a thousandth of the bank's scale. */
export const score = (value, scale = [0, 1]) => (value == null ? "–" : fixed(value, decimalsFor(scale, DIGITS)));

/** A threshold as it was typed, without the rounding error that arithmetic may have added. */
export const bar = (value, scale) => fixed(value, decimalsFor(scale, MOST_DIGITS)).replace(/(\.\d*[1-9])0+$|\.0+$/, "$1");

/** Decimals are added where rounding would merge the two ends, or move one onto or across the threshold. */
export function interval({ low, high }, scale = [0, 1], threshold = null) {
  const noise = NOISE * (scale[1] - scale[0]);
  const order = (first, second) => (first > second + noise) - (first < second - noise);
  const most = decimalsFor(scale, MOST_DIGITS);
  const keepsOrder = (decimals) =>
    order(+low.toFixed(decimals), +high.toFixed(decimals)) === order(low, high) &&
    (threshold == null || [low, high].every((end) => order(end, threshold) === order(+end.toFixed(decimals), +threshold.toFixed(most))));
  let decimals = decimalsFor(scale, DIGITS);
  while (decimals < most && !keepsOrder(decimals)) decimals++;
  return order(low, high) === 0 ? fixed(low, decimals) : `${fixed(low, decimals)} to ${fixed(high, decimals)}`;
}

/** The threshold that a verdict is about. A paired run without one is judged against 0. */
export const comparedWith = ({ threshold, baseline }) => threshold ?? (baseline ? 0 : null);

export function when(timestamp) {
  const minutes = (Date.now() - new Date(timestamp)) / 60000;
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  return new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export const words = (name) => name.slice(0, 1).toUpperCase() + name.slice(1).replaceAll(/[_-]/g, " ");

export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

/** The scores that are possible, or in a paired run the differences. */
export const possible = ([low, high], isPaired) => (isPaired ? [low - high, high - low] : [low, high]);

export const isExact = ({ low, high }) => low === high;

export const overlap = (one, other) => one.low <= other.high && other.low <= one.high;

/** As the server folds a search: without case, accents or stray spaces. */
const folded = (text) => text.normalize("NFKD").replaceAll(/\p{Mn}/gu, "").toUpperCase().toLowerCase().trim().replaceAll(/\s+/g, " ");

export function searchFor(part = "") {
  const wanted = folded(part);
  return (...texts) => !wanted || texts.some((text) => folded(text).includes(wanted));
}

/** The lowest and highest of some values, with a margin. */
export function padded(values, margin = 0.05) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const room = (high - low || Math.abs(high) || 1) * margin;
  return [low - room, high + room];
}
