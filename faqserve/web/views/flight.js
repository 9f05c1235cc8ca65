// The calls that a run has in flight, and its waves.

import { html } from "../vendor/htm-preact.js";
import { get } from "../api.js";
import { useLoader } from "../hooks.js";
import { plain, sentence } from "../result.js";
import { Table } from "../tables.js";
import { Aside, Card, Figures, Problem } from "../ui.js";

const EVERY_MS = 1000;

function Listing({ table, hasTitle }) {
  const column = (heading, place) => [heading, (row) => plain(row.cells[place]), place ? "number" : table.kind === "waves" ? "short" : "text"];
  return html`<div class="stack close">
    ${hasTitle && html`<h3>${table.title}</h3>`}
    <${Table} name=${table.title} columns=${table.header.map(column)} rows=${table.rows} short />
    ${table.notes.map((note) => html`<${Aside}>${note}<//>`)}
  </div>`;
}

/** Handing a question out changes no result, so the events do not carry this. A finished run shows only its waves. */
export function Flight({ run, address, waves }) {
  const isRunning = run.status === "running";
  const isShown = isRunning || Boolean(waves);
  const key = isShown ? `${address} ${isRunning || run.revision}` : null;
  const { previous: flight, error } = useLoader(key, () => get(`${address}/flight`), () => (isRunning ? EVERY_MS : 0));
  if (!isShown || !flight) return null;
  return html`<${Card} title=${isRunning ? `Calls in flight${waves ? ", and waves" : ""}` : "Waves"}>
    <${Problem} error=${error}>What follows may be out of date.<//>
    <p>${sentence([flight.sentence, ...flight.notes].join(" "))}</p>
    ${flight.figures.length > 0 && html`<${Figures} items=${flight.figures.map(({ label, value, note }) => [label, value, note])} />`}
    ${flight.tables.length > 0 && html`<div class="halves">${flight.tables.map((table) => html`<${Listing} key=${table.kind} table=${table} hasTitle=${isRunning} />`)}</div>`}
  <//>`;
}
