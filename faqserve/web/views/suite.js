// A suite: its overall score, a row for each task, and the difference from a reference.

import { html, useMemo, useState } from "../vendor/htm-preact.js";
import { get, path, withQuery } from "../api.js";
import { axis, Chart, level } from "../chart.js";
import { comparedWith, count, interval, padded, possible, score } from "../format.js";
import { Field } from "../forms.js";
import { useLoader, useQueryFields, useResource } from "../hooks.js";
import { byNames, plain, Result, ResultTable } from "../result.js";
import { Axis, axisFor, Range } from "../tables.js";
import { Badge, Problem, Small } from "../ui.js";
import { STUDY_MS } from "./live.js";

function options(colours, latest) {
  const edge = { stroke: colours.accent, width: 0.75, points: { show: false } };
  function range() {
    const { points, marks } = latest();
    // The first intervals span the whole scale, and would squash the part that matters.
    const settled = points.filter((point) => point.labels >= points.at(-1).labels / 8);
    return padded([...settled.flatMap((point) => [point.low, point.high]), ...marks.map(([, value]) => value)]);
  }
  return {
    padding: [10, 16, 0, 0],
    scales: { x: { time: false, range: (_, __, most) => [0, most] }, y: { range } },
    axes: [axis(colours, { label: "questions in the estimate, over all tasks", labelSize: 18, size: 30 }), axis(colours)],
    series: [{}, edge, edge, { stroke: colours.accent, width: 2, points: { show: true, size: 5, fill: colours.accent } }],
    bands: [{ series: [1, 2], fill: colours["accent-soft"] }],
    hooks: { draw: [(plot) => latest().marks.forEach(([kind, value]) => level(plot, kind === "threshold" ? colours.warn : colours.text, 1.25, value))] },
  };
}

/** Each mark is `[kind, value, name]`. */
function OverallBand({ results, marks, scale, threshold, names }) {
  const [hovered, setHovered] = useState(null);
  const points = results.map(({ overall }) => overall).filter((one, place, all) => one?.estimate != null && one.labels !== all[place + 1]?.labels);
  const data = useMemo(() => ["labels", "high", "low", "estimate"].map((field) => points.map((point) => point[field])), [JSON.stringify([points, marks])]);
  if (points.length < 2) return null;
  const point = points[hovered] ?? points.at(-1);
  const description = `The overall interval went from ${interval(points[0], scale)} to ${interval(points.at(-1), scale)} over ${count(points.at(-1).labels)} questions.`;
  return html`<${Chart} options=${options} data=${data} context=${{ points, marks }} description=${description} onHover=${setHovered} short />
    <ul class="key">
      <li class="muted">At ${count(point.labels)} questions</li>
      <li><i></i>${names.estimate} ${score(point.estimate, scale)}</li>
      <li><i class="band"></i>${names[point.interval]} ${point.interval !== "exact" && interval(point, scale, threshold)}</li>
      ${points.at(-1).interval !== "anytime" && html`<li class="muted">${names.steps}</li>`}
      ${marks.map(([kind, , name]) => html`<li><i class=${kind}></i>${name}</li>`)}
    </ul>`;
}

function Tasks({ study, reference, chooser }) {
  const { view, result, settings, members, due } = study;
  const isPaired = Boolean(settings.baseline);
  const isGated = Object.values(settings.tasks).some(({ threshold }) => threshold != null);
  const all = members.map((member) => {
    const base = reference && Object.hasOwn(reference.tasks, member.name) ? reference.tasks[member.name] : undefined;
    // Beside a verdict, any other line would be taken for the bar.
    const mark = isGated ? settings.tasks[member.name].threshold : isPaired ? 0 : base;
    return { ...member, outcome: result.tasks[member.name], base, mark, hasFailed: Object.hasOwn(result.failed, member.name) };
  });
  const tasks = byNames(all);
  const ofTask = (cell) => (name) => cell(tasks.get(name));
  const scalesDiffer = new Set(all.map(({ scale }) => String(scale))).size > 1;
  const marks = all.filter(({ mark }) => mark != null).map(({ mark }) => ({ low: mark, high: mark }));
  // The axis stays put while the suite runs, so that the rows are seen to narrow.
  const isFixed = scalesDiffer || study.status === "running";
  const axisOf = ({ scale }) => (isFixed ? possible(scale, isPaired) : axisFor([...all.map(({ outcome }) => outcome.quoted), ...marks], possible(scale, isPaired)));
  const plot = [
    scalesDiffer ? html`<span>On its own scale</span>` : html`<${Axis} axis=${axisOf(all[0])} scale=${all[0].scale} />`,
    ofTask((task) => !task.hasFailed && html`<${Range} of=${task.outcome.quoted} axis=${axisOf(task)} mark=${task.mark} />`),
    "plot",
  ];
  const isDue = (name) => due.includes(name) && due.length < members.length && result.calls > 0;
  const link = ({ name, session }) => study.deleted.includes(name) ? name : html`<a href=${path`#/sessions/${session}`}>${name}</a> ${isDue(name) && html`<${Badge} tone="active">Its turn<//>`}`;
  const differences = new Map(Object.entries(reference?.view.tasks ?? {}));
  const difference = (fact) => (fact ? html`${plain(fact.value)}<${Small}>${plain(fact.note)}<//>` : "–");
  const changes = ({ name, session, outcome, base }) =>
    (isPaired || base != null) && !study.deleted.includes(name) && outcome.scored > 0 && html`<a href=${withQuery(path`#/changes/${session}`, { reference: reference?.name })}>What changed</a>`;
  const more = [reference && ["Less the reference", (name) => difference(differences.get(name)), "number"], (isPaired || reference) && ["Questions", ofTask(changes), "short", ""]];
  const notes = [marks.length > 0 && `An upright line marks ${isGated ? "what is needed to pass" : isPaired ? "no difference" : "the reference"}.`, ...(reference?.view.notes ?? [])];
  const share = ofTask(({ outcome }) => outcome.scored / outcome.questions);
  return html`<${ResultTable} table=${view.tables.find(({ kind }) => kind === "tasks")} link=${ofTask(link)} plot=${plot} share=${share} more=${more} notes=${notes}>${chooser}<//>`;
}

/** How each task differs from the reference of the suite's gate, if it has one. */
function Differences({ study: { view, members, settings, result } }) {
  const table = view.tables.find(({ kind }) => kind === "differences");
  const tasks = byNames(members);
  const changes = (name) => result.tasks[name].comparisons[0]?.estimate != null && html`<a href=${path`#/changes/${tasks.get(name).session}`}>What changed</a>`;
  const series = (name) => html`<a href=${path`#/series/${tasks.get(name).bank}`}>Nightly series</a>`;
  return table && html`<${ResultTable} table=${table} more=${[["Questions", changes, "short", ""], settings.series && ["Earlier runs", series, "short", ""]]} />`;
}

/** The reference is the one that the suite began with, until another is chosen. */
function useReference({ id, settings, status, revision }, query) {
  const [{ reference: chosen }, , set] = useQueryFields(query);
  const address = path`studies/${id}/references`;
  const listed = useResource(settings.baseline ? null : address);
  const names = listed.data?.names ?? [];
  const [first] = Object.values(settings.tasks);
  const wanted = chosen ?? first.reference ?? first.parent;
  const name = names.includes(wanted) ? wanted : "";
  const isRunning = status === "running";
  const found = useLoader(name ? `${name} ${isRunning || revision}` : null, () => get(withQuery(address, { reference: name })), () => (isRunning ? STUDY_MS : 0));
  // A blank would vanish from the address, and bring the parent back.
  const choose = (event) => set("reference", event.target.value || " ");
  const chooser = html`${names.length > 0 && html`<div class="fields roomy"><${Field} label="Compare with" hint="A reference from the banks' history." options=${[["", "No model"], ...names]} value=${name} onInput=${choose} /></div>`}
    <${Problem} error=${found.error} />`;
  return [found.data?.reference, chooser];
}

export function Suite({ study, results, query, children }) {
  const { result, settings, view: { key } } = study;
  const { overall, scale } = result;
  const [reference, chooser] = useReference(study, query);
  const hasScore = overall?.estimate != null;
  const base = hasScore ? reference?.overall : null;
  const marks = [
    key.threshold && ["threshold", settings.threshold, plain(key.threshold)],
    key.zero && ["zero", 0, key.zero],
    base != null && ["zero", base, `${key.reference} ${score(base, scale)}`],
  ];
  return html`<${Result} view=${study.view} figures=${[reference?.view.overall].filter(Boolean)}>
      ${hasScore && html`<${OverallBand} results=${results} marks=${marks.filter(Boolean)} scale=${scale} threshold=${comparedWith(settings)} names=${key} />`}
    <//>
    ${children}
    <${Differences} study=${study} />
    <${Tasks} study=${study} reference=${reference} chooser=${chooser} />`;
}
