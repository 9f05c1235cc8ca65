// Models by tasks: one table over all banks.

import { html } from "../vendor/htm-preact.js";
import { Export, tableFiles } from "../actions.js";
import { path } from "../api.js";
import { confidence, counted, interval, isExact, overlap, score, searchFor } from "../format.js";
import { Field } from "../forms.js";
import { useQueryFields, useResource } from "../hooks.js";
import { More, Table } from "../tables.js";
import { explained } from "../terms.js";
import { Aside, Card, Empty, Heading, Loaded, Small } from "../ui.js";
import { BoardTabs } from "./leaderboard.js";

const PAGE = 100;

const scoreOn = (model, task) => (Object.hasOwn(model.scores, task) ? model.scores[task] : undefined);

/** As the export sorts them. Models without a score on the task come last. */
function sortedBy(models, task, rising) {
  const place = (model) => (scoreOn(model, task) ? scoreOn(model, task).estimate * (rising ? 1 : -1) : Infinity);
  return task ? models.toSorted((a, b) => (place(a) > place(b)) - (place(a) < place(b))) : models;
}

function Cell({ entry, task, floor }) {
  if (!entry) return html`<span class="muted absent" role="img" aria-label="no score">–</span>`;
  const text = score(entry.estimate, task.scale);
  const figure = entry.high >= floor ? html`<strong>${text}</strong><span class="unseen"> (could be the highest)</span>` : text;
  const remarks = [entry.level && entry.level !== 0.95 && !isExact(entry) && `at ${confidence(entry.level)}`, entry.source === "partial" && "with holes", entry.sampled && "expected", entry.running && "running", entry.results > 1 && `1 of ${entry.results} results`];
  return html`${entry.session ? html`<a href=${path`#/sessions/${entry.session}`}>${figure}</a>` : figure}
    <${Small}>${isExact(entry) ? "exact" : interval(entry, task.scale)}<//>
    <${Small}>${remarks.filter(Boolean).join(", ")}<//>`;
}

function lead({ items, tasks }, task) {
  if (!task) return explained(`${counted(items.length, "model has", "models have")} scores on ${counted(tasks.length, "task")}: sort by a task, and take two models as different only where their intervals do not overlap.`);
  const [top, ...others] = sortedBy(items, task, false).filter((model) => scoreOn(model, task));
  const ties = others.filter((model) => overlap(scoreOn(model, task), scoreOn(top, task))).length;
  return html`On ${task}, <strong>${top.name}</strong> scores highest${ties ? `, but cannot be told apart from ${counted(ties, "other model")}` : others.length ? ", and can be told apart from every other model" : ""}.`;
}

function Board({ board, filter, sort, set }) {
  const { items, tasks } = board;
  const matches = searchFor(filter.search);
  const rows = sortedBy(items.filter((model) => matches(model.name)), sort, filter.rising);
  const shown = Number(filter.shown) || PAGE;
  function column(task) {
    const floor = items.reduce((most, model) => Math.max(most, scoreOn(model, task.name)?.low ?? -Infinity), -Infinity);
    const turn = () => (set("rising", sort === task.name && !filter.rising ? "true" : ""), set("sort", task.name));
    const heading = html`<button class="plain" onClick=${turn}>${task.name}<span aria-hidden="true">${sort !== task.name ? "" : filter.rising ? " ↑" : " ↓"}</span></button>
      <${Small}>${String(task.scale) !== "0,1" && task.scale.join(" to ")}<//>`;
    return [heading, (model) => html`<${Cell} entry=${scoreOn(model, task.name)} task=${task} floor=${floor} />`, "number", task.name];
  }
  const sorted = ([, , , name]) => (sort && name === sort ? (filter.rising ? "ascending" : "descending") : undefined);
  const notes = tasks.flatMap((task) => task.notes.map((note) => html`<p class="muted small"><a href=${path`#/leaderboard/${task.bank}`}>${task.name}</a>: ${note}</p>`));
  return html`<${Card}>
    <p class="lead" role="status">${lead(board, sort)}</p>
    <${Aside}>${"Bold marks each score that could be the highest of its task. A model with several results shows its most precise one."}<//>
    ${rows.length ? html`<${Table} name="Models by tasks" columns=${[["Model", (model) => model.name, "text pinned"], ...tasks.map(column)]} rows=${rows.slice(0, shown)} sorted=${sorted} />` : html`<p class="muted">No model matches.</p>`}
    <${More} shown=${shown} total=${rows.length} onMore=${(more) => set("shown", more)} />
    ${notes.length > 0 && html`<details><summary>What is left out</summary>${notes}</details>`}
  <//>`;
}

export function Scores({ query }) {
  const [filter, bind, set] = useQueryFields(query);
  const board = useResource("scores", () => 5000);
  const names = board.data?.tasks.map(({ name }) => name) ?? [];
  const sort = names.includes(filter.sort) ? filter.sort : undefined;
  const view = (data) =>
    data.items.length
      ? html`<div class="fields filters" role="search">
            <${Field} label="Models" type="search" placeholder="Part of a name" ...${bind("search")} />
            <${Field} label="Sort by" options=${[["", "Most tasks"], ...names]} value=${sort ?? ""} onInput=${(event) => (set("rising", ""), set("sort", event.target.value))} />
          </div>
          <${Board} board=${data} filter=${filter} sort=${sort} set=${set} />`
      : html`<${Empty} title="No model has a score yet"><p><a href="#/sessions">Evaluate one</a>, and it appears here.</p><//>`;
  return html`<${Heading} title="Models by tasks">
      ${names.length > 0 && html`<${Export} files=${tableFiles("scores/export", { search: filter.search, sort, rising: filter.rising })} />`}
    <//>
    <${BoardTabs} current="Models by tasks" />
    <${Loaded} from=${board} view=${view} />`;
}
