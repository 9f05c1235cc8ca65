// The list of suites and races.

import { html } from "../vendor/htm-preact.js";
import { path } from "../api.js";
import { Field } from "../forms.js";
import { useListing, useMay } from "../hooks.js";
import { plain } from "../result.js";
import { usersTags } from "../settings.js";
import { Pager, Table } from "../tables.js";
import { explained } from "../terms.js";
import { Card, Empty, Heading, Loaded, Small } from "../ui.js";
import { findings, runColumns } from "./run.js";

const finding = (study) =>
  html`${plain(study.view.headline)}<${Small}>${findings(study).map(({ label, value }) => `${label}: ${plain(value)}`).join(" · ")}<//>`;

const LISTING = {
  address: ({ id }) => path`#/studies/${id}`,
  tags: ({ settings }) => usersTags(settings.tags),
  found: [["Result", finding, "whole wraps"]],
};

export const StudyTable = ({ studies }) =>
  html`<${Table} name="Suites and races" columns=${runColumns(studies, LISTING)} rows=${studies} />
    ${studies.some(({ status }) => status === "running") && html`<p class="muted small">One that is running is shown as its last round left it. Open it for the latest.</p>`}`;

export function Studies({ query }) {
  const { list, bind, pager, isFiltered } = useListing("studies", query);
  const isNew = list.data?.items.length === 0 && !isFiltered && !pager.cursors;
  const view = ({ items, next }) =>
    isNew
      ? html`<${Empty} title="No suites or races yet"><p>${explained("Give a harness several tasks, and its run appears here as a suite.")}</p><//>`
      : html`${items.length ? html`<${Card}><${StudyTable} studies=${items} /><//>` : html`<${Empty} title="Nothing matches these filters" />`}<${Pager} ...${pager} next=${next} />`;
  return html`<${Heading} title="Suites and races" lead="Use a suite to score one model on several tasks, and a race to find the best of several models.">
      ${useMay("evaluate") && html`<a class="button" href="#/new-suite">New suite</a><a class="button" href="#/new-race">New race</a>`}
    <//>
    ${!isNew &&
    html`<div class="fields filters" role="search">
      <${Field} label="Search" type="search" placeholder="Part of a name, model or tag" ...${bind("search")} />
      <${Field} label="Kind" options=${[["", "All"], ["suite", "Suites"], ["race", "Races"]]} ...${bind("kind")} />
      <${Field} label="Status" options=${[["", "All"], ["running", "Running"], ["finished", "Finished"]]} ...${bind("status")} />
    </div>`}
    <${Loaded} from=${list} view=${view} keepPrevious />`;
}
