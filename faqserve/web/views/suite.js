// A suite: its overall score, a row for each task, and the difference from a reference.

import { html, useMemo, useState } from "../vendor/htm-preact.js";
import { path, withQuery } from "../api.js";
import { axis, Chart, level } from "../chart.js";
import { bar, confidence, count, estimateOf, interval, padded, possible, score, share, signed, thresholdOf } from "../format.js";
import { Field } from "../forms.js";
import { useQueryFields, useResource } from "../hooks.js";
import { metricIn } from "../settings.js";
import { Axis, axisFor, Range, Share, Table } from "../tables.js";
import { Aside, Badge, Card, Figures, Finding, Problem } from "../ui.js";
import { spendingFigures } from "./endings.js";
import { Small } from "./sessions.js";

const ends = (own, scale, threshold) => (own.interval === "exact" ? "exact" : interval(own, scale, threshold));
const less = (own, base) => ({ ...own, estimate: own.estimate - base, low: own.low - base, high: own.high - base });

function headline({ result, settings, status }) {
  const { overall, gate, scale } = result;
  const isRunning = status === "running";
  if (gate === "pass" || gate === "fail") return `The model ${gate === "pass" ? "passes" : "fails"}.`;
  if (!overall) return "A task has failed: mend it, then extend the suite to get an overall score.";
  if (overall.estimate == null) return isRunning ? "The overall score comes once every task has a score." : "The suite ended before every task had a score.";
  if (gate) return isRunning ? "It is too early to pass or fail the model." : "The model neither passes nor fails: the suite ended undecided.";
  return `The overall ${settings.baseline ? "difference" : "score"} is ${overall.interval === "exact" ? "" : "about "}${estimateOf(overall, scale, thresholdOf(settings))}${isRunning ? ", and may still move" : ""}.`;
}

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
    axes: [axis(colours, { label: "labels used, over all tasks", labelSize: 18, size: 30 }), axis(colours)],
    series: [{}, edge, edge, { stroke: colours.accent, width: 2, points: { show: true, size: 5, fill: colours.accent } }],
    bands: [{ series: [1, 2], fill: colours["accent-soft"] }],
    hooks: { draw: [(plot) => latest().marks.forEach(([kind, value]) => level(plot, kind === "threshold" ? colours.warn : colours.text, 1.25, value))] },
  };
}

/** Each mark is `[kind, value, name]`. */
function OverallBand({ results, marks, scale }) {
  const [hovered, setHovered] = useState(null);
  const points = results.map(({ overall }) => overall).filter((one, place, all) => one?.estimate != null && one.labels !== all[place + 1]?.labels);
  const data = useMemo(() => ["labels", "high", "low", "estimate"].map((field) => points.map((point) => point[field])), [JSON.stringify([points, marks])]);
  if (points.length < 2) return null;
  const point = points[hovered] ?? points.at(-1);
  const description = `The overall interval went from ${interval(points[0], scale)} to ${interval(points.at(-1), scale)} over ${count(points.at(-1).labels)} labels.`;
  return html`<${Chart} options=${options} data=${data} context=${{ points, marks }} description=${description} onHover=${setHovered} short />
    <ul class="key">
      <li class="muted">At ${count(point.labels)} labels</li>
      <li><i></i>Estimate ${score(point.estimate, scale)}</li>
      <li><i class="band"></i>${point.interval === "exact" ? "Exact" : `${point.interval === "fixed" ? "Fixed" : "Anytime"} interval ${interval(point, scale)}`}</li>
      ${points.at(-1).interval !== "anytime" && html`<li class="muted">Until the last point, the band is the wider anytime interval</li>`}
      ${marks.map(([kind, , name]) => html`<li><i class=${kind}></i>${name}</li>`)}
    </ul>`;
}

function TaskGate({ task: { own, settings, scale } }) {
  const isTie = own.stop_reason === "exhausted" && !settings.threshold_error;
  const passes = own.verdict ? (own.verdict === "below") === settings.lower_is_better : isTie || null;
  return html`<${Badge} tone=${passes == null ? undefined : passes ? "good" : "bad"}>${passes == null ? "No verdict" : passes ? "Passes" : "Fails"}<//>
    <${Small}>${`needs at ${settings.lower_is_better ? "most" : "least"} ${bar(settings.threshold, scale)}`}<//>`;
}

const Difference = ({ of, base, scale }) =>
  base == null || of.estimate == null ? "–" : html`${signed(less(of, base), scale)}<${Small}>${ends(less(of, base), scale, 0)}<//>`;

function Tasks({ study, reference, chooser }) {
  const { result, settings, members, due } = study;
  const isPaired = Boolean(settings.baseline);
  const tasks = members.map((member) => {
    const [own, given] = [result.tasks[member.name], settings.tasks[member.name]];
    const base = reference && Object.hasOwn(reference.tasks, member.name) ? reference.tasks[member.name] : undefined;
    const threshold = thresholdOf({ threshold: given.threshold, baseline: settings.baseline });
    return { ...member, own, settings: given, threshold, base, failure: Object.hasOwn(result.failed, member.name) && result.failed[member.name], mark: reference ? base : threshold };
  });
  const differ = (value) => new Set(tasks.map(value)).size > 1;
  const [scalesDiffer, isGated] = [differ(({ scale }) => String(scale)), tasks.some((task) => task.settings.threshold != null)];
  const marks = tasks.filter(({ mark }) => mark != null).map(({ mark }) => ({ low: mark, high: mark }));
  // The axis stays put while the suite runs, so that the rows are seen to narrow.
  const isFixed = scalesDiffer || study.status === "running";
  const axisOf = ({ scale }) => (isFixed ? possible(scale, isPaired) : axisFor([...tasks.map(({ own }) => own.quoted), ...marks], possible(scale, isPaired)));
  const about = ({ own, settings: given, scale }) => [
    metricIn(given.tags),
    scalesDiffer && `from ${scale[0]} to ${scale[1]}`,
    differ((task) => task.settings.weight) && `weight ${given.weight}`,
    given.lower_is_better && "lower is better",
    own.target === "expected" && "expected score",
    ...Object.entries(own.metrics).map(([name, metric]) => `also ${name} ${interval(metric, given.metrics[name].most ? [0, 1] : (given.metrics[name].scale ?? scale))}`),
  ];
  const name = (task) =>
    html`<a href=${path`#/sessions/${task.session}`}>${task.name}</a> ${task.failure ? html`<${Badge} tone="bad">Failed<//>` : due.includes(task.name) && due.length < members.length && result.calls > 0 && html`<${Badge} tone="active">Its turn<//>`}
      <${Small}>${task.failure || about(task).filter(Boolean).join(" · ")}<//>`;
  const unlessFailed = (cell) => (task) => (task.failure ? "–" : cell(task));
  const changesOf = (task) => withQuery(path`#/changes/${task.session}`, { reference: reference?.name, lower: task.settings.lower_is_better || null });
  const columns = [
    ["Task", name, "text"],
    [scalesDiffer ? html`<span>On its own scale</span>` : html`<${Axis} axis=${axisOf(tasks[0])} scale=${tasks[0].scale} />`, (task) => !task.failure && html`<${Range} of=${task.own.quoted} axis=${axisOf(task)} mark=${task.mark} />`, "plot"],
    [isPaired ? "Difference" : "Score", unlessFailed(({ own, scale, threshold }) => estimateOf(own.quoted, scale, threshold)), "number"],
    ["Interval", unlessFailed(({ own, scale, threshold }) => ends(own.quoted, scale, threshold)), "number"],
    reference && ["Less the reference", unlessFailed(({ own, base, scale }) => html`<${Difference} of=${own.quoted} base=${base} scale=${scale} />`), "number"],
    ["Asked", ({ own }) => html`${count(own.scored)} ${own.target === "run" ? "of" : "on"} ${count(own.questions)}<${Share} part=${own.scored / own.questions} />`, "number"],
    (isPaired || reference) && ["Questions", (task) => (isPaired || task.base != null) && task.own.scored > 0 && html`<a href=${changesOf(task)}>What changed</a>`, "short", ""],
    isGated && ["Gate", unlessFailed((task) => html`<${TaskGate} task=${task} />`), "number"],
  ];
  const notes = [
    "Questions go to the tasks where they narrow the overall score most.",
    marks.length > 0 && `An upright line marks ${reference ? "the reference" : isGated ? "the task's threshold" : "no difference"}.`,
    isGated ? "The gate shares its error out, so the tasks' intervals hold all at once." : "Each interval holds by itself, so among many tasks a few will miss.",
    scalesDiffer && "The tasks' scales differ, so the overall score puts each on 0 to 1.",
    differ((task) => task.settings.lower_is_better) && "In the overall score, the tasks on which lower is better are turned round.",
    reference && reference.overall == null && "The reference lacks a full run on the tasks with a dash, so there is no overall difference.",
    reference?.sampled && "The reference answered at random, and differences are from the runs that were stored, not from its expected score.",
  ];
  return html`<${Card} title="By task">${chooser}<${Table} name="Tasks" columns=${columns} rows=${tasks} /><${Aside}>${notes.filter(Boolean).join(" ")}<//><//>`;
}

/** The reference is the one that the suite began with, until another is chosen. */
function useReference({ id, settings }, query) {
  const [{ reference: chosen }, , set] = useQueryFields(query);
  const address = path`studies/${id}/references`;
  const listed = useResource(settings.baseline ? null : address);
  const names = listed.data?.names ?? [];
  const [first] = Object.values(settings.tasks);
  const wanted = chosen ?? first.reference ?? first.parent;
  const name = names.includes(wanted) ? wanted : "";
  const found = useResource(name ? withQuery(address, { reference: name }) : null);
  // A blank would vanish from the address, and bring the parent back.
  const choose = (event) => set("reference", event.target.value || " ");
  const chooser = html`${names.length > 0 && html`<div class="fields roomy"><${Field} label="Compare with" hint="A reference from the banks' history." options=${[["", "No model"], ...names]} value=${name} onInput=${choose} /></div>`}
    <${Problem} error=${found.error} />`;
  return [found.data?.reference, chooser];
}

export function Suite({ study, results, query, commands }) {
  const { result, settings } = study;
  const { overall, scale } = result;
  const [reference, chooser] = useReference(study, query);
  const hasScore = overall?.estimate != null;
  const isWeighted = new Set(Object.values(settings.tasks).map(({ weight }) => weight)).size > 1;
  const base = hasScore ? reference?.overall : null;
  const marks = [
    settings.threshold != null && ["threshold", settings.threshold, `Threshold ${bar(settings.threshold, scale)}`],
    settings.baseline && settings.threshold !== 0 && ["zero", 0, "No difference"],
    base != null && ["zero", base, `Reference ${score(base, scale)}`],
  ];
  const figures = [
    hasScore && [settings.baseline ? "Overall difference" : "Overall score", estimateOf(overall, scale, thresholdOf(settings)), settings.baseline ? "the model less the baseline" : `the tasks' ${isWeighted ? "weighted " : ""}mean`],
    hasScore && [`${confidence(result.level)} interval`, ends(overall, scale, thresholdOf(settings)), overall.interval === "exact" ? "every question was asked" : `the ${overall.interval} interval`],
    base != null && ["Less the reference", signed(less(overall, base), scale), ends(less(overall, base), scale, 0)],
    ["Share of a full run", share(result.share_of_full_run), `${count(result.calls)} answers, for ${count(result.questions)} questions`],
    ...spendingFigures(result, settings),
  ];
  return html`<section class="card" aria-label="Result">
      <${Finding} headline=${headline(study)}>${study.conclusion}<//>
      ${result.calls > 0 && html`<${Figures} items=${figures} />`}
      ${hasScore && html`<${OverallBand} results=${results} marks=${marks.filter(Boolean)} scale=${scale} />`}
    </section>
    ${commands}
    <${Tasks} study=${study} reference=${reference} chooser=${chooser} />`;
}
