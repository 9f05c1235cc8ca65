// The list of labellings, and the answer of one.

import { html } from "../vendor/htm-preact.js";
import { Delete, Export } from "../actions.js";
import { path } from "../api.js";
import { count } from "../format.js";
import { useListing, useMay, useResource } from "../hooks.js";
import { Badges, plain, Result, ResultTable } from "../result.js";
import { Pager, Table } from "../tables.js";
import { Aside, Card, Empty, Heading, Loaded, Status } from "../ui.js";
import { Extend, Stop } from "./run-buttons.js";

export const LABELS_TAG = "scored-by:people";

/** It shows no figure, since graders come by it. */
export function Labellings({ query }) {
  const { list, pager } = useListing("sessions", query, () => ({ tag: LABELS_TAG, groups: false }));
  const columns = [
    ["Replies of", ({ model, baseline }) => [model, baseline].filter(Boolean).join(" against "), "text"],
    ["Status", ({ status }) => html`<${Status} status=${status} />`, "short"],
    ["Graded", ({ result }) => `${count(result.scored)} of ${count(result.questions)}`, "number"],
    ["Begun", ({ created_at }) => new Date(created_at).toLocaleDateString(), "short"],
    ["Open", ({ id, status }) => html`<span class="bar">${status === "running" && html`<a href=${path`#/grade/${id}`}>Grade</a>`}<a href=${path`#/labels/${id}`}>Answer</a></span>`, "short"],
  ];
  const view = ({ items, next }) =>
    items.length
      ? html`<${Card}><${Table} name="Labellings" columns=${columns} rows=${items} /><//><${Pager} ...${pager} next=${next} />`
      : html`<${Empty} title="Nothing to grade yet"><p>Start with a table of replies, or give <code>faqserve label</code> a finished run.</p><//>`;
  return html`<${Heading} title="Labels" lead="People grade a few replies, which shows their rate for all and how far a judge is off.">
      ${useMay("admin") && html`<a class="button primary" href="#/new-labelling">New labelling</a>`}
    <//>
    <${Loaded} from=${list} view=${view} />`;
}

const Disagreement = ({ of: { heading, text, replies } }) =>
  html`<article class="flip">
    <strong>${plain(heading)}</strong>
    ${text && html`<p class="question">${text}</p>`}
    ${replies.map(([name, reply]) => html`<div><span class="muted small">${name}</span><pre>${reply}</pre></div>`)}
  </article>`;

function Answer({ labelling, reload }) {
  const { id, view, result, disagreements, disagreed } = labelling;
  const isRunning = labelling.status === "running";
  const target = { what: "labelling", address: path`sessions/${id}`, onDone: reload };
  const files = [["Grades", "Every grade with who gave it and when, beside the judges' scores, as CSV.", path`labellings/${id}/export?format=csv`]];
  const mayGrade = useMay("evaluate");
  return html`<${Heading} title=${plain(view.title)} about=${html`<${Badges} view=${view} />`}>
      ${isRunning && mayGrade && html`<a class="button primary" href=${path`#/grade/${id}`}>Grade</a>`}
      <${Export} files=${files} />
      ${isRunning && html`<${Stop} ...${target} />`}
      ${!isRunning && result.scored + labelling.skipped < result.questions &&
      html`<${Extend} ...${target} limits=${["width"]} settings=${labelling} result=${result} spent=${result.scored} />`}
      <${Delete} ...${target} then="#/labels"><p>People's grades go with it, so export them first.</p><//>
    <//>
    <${Result} view=${view} />
    <div class="contents">${view.tables.map((table) => html`<${ResultTable} table=${table} />`)}</div>
    ${disagreed > 0 &&
    html`<${Card} title="Where people and the judge disagreed">
      ${disagreements.map((one) => html`<${Disagreement} of=${one} />`)}
      ${disagreed > disagreements.length && html`<${Aside}>These are the largest ${disagreements.length} of ${count(disagreed)}. The export has every grade.<//>`}
    <//>`}`;
}

export function Labelling({ name }) {
  const loaded = useResource(path`labellings/${name}`, ({ status }) => (status === "running" ? 3000 : 0));
  return html`<${Loaded} from=${loaded} view=${(labelling) => html`<${Answer} labelling=${labelling} reload=${loaded.reload} />`} />`;
}
