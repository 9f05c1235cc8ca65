// Tables, and the intervals that are drawn in their rows.

import { html, useState } from "./vendor/htm-preact.js";
import { count, padded, score } from "./format.js";
import { explained } from "./terms.js";

const PAGE = 100;

/**
 * Each column is `[heading, cell(row), class, name]`, and one that is false is left out. On a phone a row
 * becomes a block, in which each cell has its name, or else its heading. A `grid` stays as it is.
 */
export function Table({ name, columns: given, rows, short, grid, marked = () => false, sorted = () => undefined }) {
  const columns = given.filter(Boolean);
  const nameOf = ([heading, , , name]) => name ?? (typeof heading === "string" ? heading : undefined);
  return html`<div class="scroll ${short ? "short" : ""}" role="group" aria-label=${name} tabindex="0">
    <table class=${grid ? "" : "stacks"}>
      <thead><tr>${columns.map((column) => html`<th scope="col" class=${column[2]} aria-sort=${sorted(column)}>${grid ? column[0] : explained(column[0])}</th>`)}</tr></thead>
      <tbody>
        ${rows.map(
          (row) => html`<tr class=${marked(row) ? "marked" : ""}>
            ${columns.map((column) => html`<td class=${column[2]} data-name=${nameOf(column)}>${column[1](row)}</td>`)}
          </tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}

export const More = ({ shown, total, onMore }) =>
  total > shown
    ? html`<div class="bar">
        <button type="button" onClick=${() => onMore(shown + 5 * PAGE)}>Show more</button>
        <span class="muted small">These are the first ${count(shown)} of ${count(total)}.</span>
      </div>`
    : null;

/** A table that may be too long to draw at once. */
export function LongTable({ rows, ...table }) {
  const [shown, setShown] = useState(PAGE);
  return html`<${Table} ...${table} rows=${rows.slice(0, shown)} /><${More} shown=${shown} total=${rows.length} onMore=${setShown} />`;
}

/** The pages of a list from the server. `cursors` has those that led here, with commas between them. */
export function Pager({ cursors = "", next, onTurn }) {
  const earlier = cursors.split(",").filter(Boolean);
  return html`<div class="bar">
    ${earlier.length > 0 && html`<button onClick=${() => onTurn(earlier.slice(0, -1).join())}>Newer</button>`}
    ${next && html`<button onClick=${() => onTurn([...earlier, next].join())}>Older</button>`}
  </div>`;
}

/** An axis with round ends for some intervals and a mark. It stays within the scores that are possible. */
export function axisFor(intervals, [lowest, highest], mark = null) {
  const [low, high] = padded([...intervals.flatMap((one) => [one.low, one.high]), ...(mark == null ? [] : [mark])], 0.02);
  const step = 10 ** Math.floor(Math.log10((high - low) / 3));
  return [Math.max(Math.floor(low / step) * step, lowest), Math.min(Math.ceil(high / step) * step, highest)];
}

/** One row of a forest plot. A filled dot is an exact score, a ring an estimate, and `mark` a line to judge by. */
export function Range({ of, axis, shade, mark, faint }) {
  const at = (value) => (100 * (value - axis[0])) / (axis[1] - axis[0] || 1);
  return html`<svg class="range ${faint ? "faint" : ""}" aria-hidden="true">
    ${shade && html`<rect x="${at(shade.low)}%" width="${Math.max(at(shade.high) - at(shade.low), 0.4)}%" y="-4" height="28" />`}
    <line class="rail" x1="0" x2="100%" y1="10" y2="10" />
    ${mark != null && html`<line class="mark" x1="${at(mark)}%" x2="${at(mark)}%" y1="-2" y2="22" />`}
    <line x1="${at(of.low)}%" x2="${at(of.high)}%" y1="10" y2="10" />
    ${of.estimate != null && html`<circle class=${of.low === of.high ? "exact" : ""} cx="${at(of.estimate)}%" cy="10" r="4" />`}
  </svg>`;
}

export const Axis = ({ axis, scale }) =>
  html`<span class="axis">${axis.map((end) => html`<span>${score(end, scale)}</span>`)}</span>`;

/** A bar for a part of a whole. */
export const Share = ({ part }) =>
  html`<svg class="share" aria-hidden="true"><rect class="rail" width="100%" height="4" /><rect width="${100 * Math.min(part || 0, 1)}%" height="4" /></svg>`;
