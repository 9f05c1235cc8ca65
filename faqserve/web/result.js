// Renders the view of a result, which the server makes. Nothing here puts a result into words.

import { html } from "./vendor/htm-preact.js";
import { serverUrl } from "./api.js";
import { LongTable, Share } from "./tables.js";
import { explained } from "./terms.js";
import { Aside, Badge, Card, Facts, Figures } from "./ui.js";

const CODE_SPAN = /(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)/s;
const COMMAND_ON_A_RUN = /`(faqserve (?:flips|session|study) [^`]*)`/g;
// The columns that show a row's tone.
const JUDGEMENTS = ["Gate", "Standing", "Flag"];

/** Maps a text's own words with `onWords`, and the names and commands in its code spans with `onCode`. */
function pieces(text, onWords, onCode) {
  const unpadded = (code) => code.replace(/^ (.*) $/s, "$1");
  const withMinusSigns = (words) => words.replaceAll(/(?<![\w-])-(?=\d)/g, "−");
  // Splitting gives words, a fence, what the fence holds, words again, and so on.
  const parts = text.split(CODE_SPAN).filter((_, place) => place % 3 !== 1);
  return parts.map((part, place) => (place % 2 ? onCode(unpadded(part)) : onWords(withMinusSigns(part))));
}

const code = (name) => html`<code>${name}</code>`;

/** A text without the marks around its names. */
export const plain = (text) => pieces(text, String, String).join("");

/** A text with its names set apart, and its terms explained. */
export function sentence(text) {
  const seen = new Set();
  return pieces(text, (words) => explained(words, seen), code);
}

/** A page's opening sentence, with its names in bold. */
export const Lead = ({ text }) => html`<p class="lead" role="status">${pieces(text, explained, (name) => html`<strong>${name}</strong>`)}</p>`;

export const Badges = ({ view }) =>
  html`<span class="badges">${view.badges.map(({ text, tone }) => html`<${Badge} tone=${tone}>${plain(text)}<//>`)}</span>`;

/** Without its server's address, a command would look for the run on another. */
const withAddress = (text) => text.replace(COMMAND_ON_A_RUN, (_, command) => `\`${command} --url ${serverUrl()}\``);

/** `figures` are shown after the view's own, and the children before its notes. */
export function Result({ view, figures = [], children }) {
  const shown = [...view.figures, ...figures].map(({ label, value, note }) => [label, plain(value), sentence(note)]);
  const fact = ({ label, value, note }) => [label, html`${sentence(value)} <span class="muted">${sentence(note)}</span>`];
  return html`<section class="card" aria-label="Result">
    <div>
      <p class="lead"><strong>${pieces(view.headline, String, code)}</strong></p>
      <p>${sentence(view.detail)}</p>
    </div>
    ${view.next_step && html`<p class="next">${sentence(withAddress(view.next_step))}</p>`}
    ${shown.length > 0 && html`<${Figures} items=${shown} />`}
    ${view.facts.length > 0 && html`<div class="small"><${Facts} items=${view.facts.map(fact)} /></div>`}
    <div class="contents">${children}</div>
    ${view.notes.length > 0 && html`<${Aside}>${sentence(view.notes.join(" "))}<//>`}
  </section>`;
}

/** A figure's interval may go on a line of its own, where the table would otherwise be cut off. */
const breakingBeforeBrackets = (text) => text.split(/ (?=\()/).map((part, place) => html`${place ? " " : ""}<span class="nowrap">${part}</span>`);

/**
 * One of a view's tables. A page may add to each row that has a name, through functions of that name:
 * `link` gives what stands for the name, and `share` the length of a bar under what was asked.
 * `plot` and each of `more` are columns, as for `Table`. `notes` explain these additions.
 */
export function ResultTable({ table, link, share, plot, more = [], marked = () => false, notes = [], short, children }) {
  const byName = (cell) => (row) => row.name != null && cell(row.name);
  const joined = (column) => column && column.with(1, byName(column[1]));
  function column(heading, place) {
    const text = (row) => plain(row.cells[place]);
    const unlessEmpty = (cell) => (row) => (row.cells[place] ? cell(row) : html`<span class="absent"></span>`);
    if (place === 0) return [heading, link ? byName(link) : text, "text"];
    if (table.rows.every((row) => !row.cells[place])) return false;
    if (JUDGEMENTS.includes(heading)) return [heading, unlessEmpty((row) => html`<${Badge} tone=${row.tone}>${text(row)}<//>`), "short"];
    if (heading === "Asked" && share) return [heading, unlessEmpty((row) => html`${text(row)}<${Share} part=${share(row.name)} />`), "number"];
    if (table.rows.some((row) => row.cells[place].includes(" ("))) return [heading, unlessEmpty((row) => breakingBeforeBrackets(text(row))), "number breaks"];
    return [heading, unlessEmpty(text), heading === "Metric" ? "muted small wraps" : "number"];
  }
  const [first, ...others] = table.header.map(column);
  // The plot stands next to the figures that it draws.
  const columns = [first, ...others.toSpliced(table.header.lastIndexOf("Metric") > 0 ? 1 : 0, 0, joined(plot)), ...more.map(joined)];
  const aside = [...table.notes, ...notes].filter(Boolean).join(" ");
  return html`<${Card} title=${table.title}>
    <div class="contents">${children}</div>
    <${LongTable} name=${table.title} columns=${columns} rows=${table.rows} marked=${byName(marked)} short=${short} />
    ${aside && html`<${Aside}>${sentence(aside)}<//>`}
  <//>`;
}

/** Some results by their names, to be joined to a table's rows. */
export const byNames = (items) => new Map(items.map((item) => [item.name, item]));
