import { html } from "../vendor/htm-preact.js";
import { get, path } from "../api.js";
import { words } from "../format.js";
import { useLoader, useResource } from "../hooks.js";
import { Card, Heading, Loaded } from "../ui.js";
import { JobTable } from "./job.js";

function Earlier({ kinds }) {
  async function load() {
    const pages = await Promise.all(kinds.map(({ kind }) => get(path`jobs?limit=15&kind=${kind}`)));
    return pages.flatMap((page) => page.items).sort((a, b) => b.created_at.localeCompare(a.created_at));
  }
  const view = (jobs) => (jobs.length ? html`<${JobTable} jobs=${jobs} />` : html`<p class="muted">No analysis has been run yet.</p>`);
  return html`<${Card} title="Earlier analyses"><${Loaded} from=${useLoader("jobs", load, () => 3000)} view=${view} /><//>`;
}

export function Analyses() {
  const view = ({ items }) =>
    html`<div class="fields">
        ${items.map(({ kind, title }) => html`<div class="card"><h2><a href=${path`#/analyses/${kind}`}>${words(kind)}</a></h2><p>${title}</p></div>`)}
      </div>
      <${Earlier} kinds=${items} />`;
  return html`<${Heading} title="Analyses" about="Each reads a table of scores, and gives a report that opens with the finding." />
    <${Loaded} from=${useResource("analyses")} view=${view} />`;
}
