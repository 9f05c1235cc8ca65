export const count = (value) => (value == null ? "–" : value.toLocaleString("en-US"));

export const percent = (share) => `${+(100 * share).toFixed(1)}%`;

/** With as many decimals as show a thousandth of the bank's scale. */
export function score(value, scale = [0, 1]) {
  if (value == null) return "–";
  const decimals = Math.max(0, 3 - Math.round(Math.log10(scale[1] - scale[0])));
  return value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

export const interval = ({ low, high }, scale) => `${score(low, scale)} to ${score(high, scale)}`;

export function when(timestamp) {
  const minutes = (Date.now() - new Date(timestamp)) / 60000;
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  return new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll(/[_-]/g, " ");

export const sessionName = (session) => (session.baseline ? `${session.model} − ${session.baseline}` : session.model);

/** The lowest and highest of some values, with a margin. */
export function padded(values, margin = 0.05) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const room = (high - low || Math.abs(high) || 1) * margin;
  return [low - room, high + room];
}
