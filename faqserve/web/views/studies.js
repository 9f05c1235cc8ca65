// The list of suites and races.

import { html } from "../vendor/htm-preact.js";
import { path } from "../api.js";
import { confidence, count, counted, estimateOf, interval, sessionName, share, thresholdOf, when } from "../format.js";
import { Field } from "../forms.js";
import { useListing, useMay } from "../hooks.js";
import { usersTags } from "../settings.js";
import { Pager, Table } from "../tables.js";
import { explained } from "../terms.js";
import { Badge, Card, Empty, Heading, Loaded } from "../ui.js";
import { Ending } from "./endings.js";
import { Small } from "./sessions.js";

export const studyName = ({ name, kind, settings }) => name ?? (kind === "suite" ? sessionName(settings) : `A race on ${settings.bank}`);

export const studySize = ({ kind, members }) => (kind === "suite" ? `A suite of ${counted(members.length, "task")}` : `A race of ${members.length} models`);

export function StudyStatus({ study: { kind, result } }) {
  const hasEnded = Boolean(result.stop_reason);
  const failed = Object.keys(result.failed ?? {}).length;
  const outcome =
    kind === "race"
      ? hasEnded && (result.decided ? ["good", "Decided"] : ["warn", "Undecided"])
      : { pass: ["good", "Passes"], fail: ["bad", "Fails"], undecided: hasEnded && ["warn", "No verdict"] }[result.gate];
  return html`<span class="badges">
    <${Ending} reason=${result.stop_reason} />
    ${outcome && html`<${Badge} tone=${outcome[0]}>${outcome[1]}<//>`}
    ${failed > 0 && html`<${Badge} tone="bad">${counted(failed, "task")} failed<//>`}
  </span>`;
}

function finding({ kind, result, settings }) {
  if (kind === "race") return result.best ? html`${result.best}<${Small}>${result.decided ? "wins" : "is the likeliest best"}<//>` : "–";
  const { overall, scale } = result;
  if (overall?.estimate == null) return "–";
  const range = overall.interval === "exact" ? "exact" : interval(overall, scale, thresholdOf(settings)) + (result.level === 0.95 ? "" : ` at ${confidence(result.level)}`);
  return html`${estimateOf(overall, scale, thresholdOf(settings))}<${Small}>${settings.baseline ? `a difference, ${range}` : range}<//>`;
}

const COLUMNS = [
  ["Name", (study) => html`<a href=${path`#/studies/${study.id}`}>${studyName(study)}</a><${Small}>${[studySize(study), ...usersTags(study.settings.tags)].join(" · ")}<//>`, "text"],
  ["Status", (study) => html`<${StudyStatus} study=${study} />`, "whole", ""],
  ["Result", finding, "whole wraps"],
  ["Of full runs", ({ result }) => html`${share(result.share_of_full_run)}<${Small}>${`${count(result.calls)} asked`}<//>`, "number"],
  ["Started", (study) => when(study.created_at), "short muted wide-only"],
];

export const StudyTable = ({ studies }) =>
  html`<${Table} name="Suites and races" columns=${COLUMNS} rows=${studies} />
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
