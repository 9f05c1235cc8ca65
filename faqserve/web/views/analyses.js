import { html } from "../vendor/htm-preact.js";
import { get, path } from "../api.js";
import { words } from "../format.js";
import { useLoader, useMay, useResource } from "../hooks.js";
import { Card, Heading, Loaded } from "../ui.js";
import { JobTable, JobTabs } from "./job.js";

function Earlier({ kinds }) {
  async function load() {
    const pages = await Promise.all(kinds.map(({ kind }) => get(path`jobs?limit=15&kind=${kind}`)));
    return pages.flatMap((page) => page.items).sort((a, b) => b.created_at.localeCompare(a.created_at));
  }
  const view = (jobs) => (jobs.length ? html`<${JobTable} jobs=${jobs} />` : html`<p class="muted">No analysis has been run yet.</p>`);
  return html`<${Card} title="Earlier analyses"><${Loaded} from=${useLoader("jobs", load, () => 3000)} view=${view} /><//>`;
}

export function Analyses() {
  const mayStart = useMay("evaluate");
  const name = (kind) => (mayStart ? html`<a href=${path`#/analyses/${kind}`}>${words(kind)}</a>` : words(kind));
  const view = ({ items }) =>
    html`<div class="thirds">
        ${items.map(({ kind, title }) => html`<div class="card"><h2>${name(kind)}</h2><p>${title}</p></div>`)}
      </div>
      <${Earlier} kinds=${items} />`;
  const lead = mayStart ? "Pick the question that you have, and give it a table of scores: the report opens with the answer." : "Open an analysis to read its report. Your token may not start one.";
  return html`<${Heading} title="Analyses" lead=${lead} />
    <${JobTabs} current="Analyses" />
    <${Loaded} from=${useResource("analyses")} view=${view} />`;
}
