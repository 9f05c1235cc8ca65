// A race: who leads, who may still win, and when the others dropped out.

import { html, useMemo } from "../vendor/htm-preact.js";
import { path } from "../api.js";
import { axis, Chart } from "../chart.js";
import { count, counted, interval, isExact, score, share } from "../format.js";
import { Axis, axisFor, LongTable, Range, Share } from "../tables.js";
import { Aside, Badge, Card, Figures, Finding } from "../ui.js";
import { spendingFigures } from "./endings.js";

const WHOLE_STEPS = [1, 2, 5, 10, 20, 50, 100];

function headline({ result: { best, decided }, status }) {
  if (decided) return `Choose ${best}.`;
  if (status === "running") return best ? `${best} leads, but it is too early to choose.` : "Every model must answer a first round before one leads.";
  return best ? `There is no winner: choose ${best} if you must, or extend the race.` : "There is no winner: extend the race.";
}

const options = (colours, latest) => ({
  padding: [10, 16, 0, 0],
  scales: { x: { time: false, range: (_, __, most) => [0, most] }, y: { range: () => [0, latest().field] } },
  axes: [axis(colours, { label: "answers, over all models", labelSize: 18, size: 30 }), axis(colours, { incrs: WHOLE_STEPS })],
  series: [{}, { stroke: colours.accent, fill: colours["accent-soft"], width: 2, paths: uPlot.paths.stepped({ align: 1 }), points: { show: true, size: 6, fill: colours.accent } }],
});

function Remaining({ results, field }) {
  const points = results.filter((one, place) => one.calls !== results[place + 1]?.calls).map((one) => [one.calls, one.contenders.length]);
  const data = useMemo(() => [0, 1].map((part) => points.map((point) => point[part])), [String(points)]);
  if (points.length < 2) return null;
  const [calls, left] = points.at(-1);
  return html`<${Card} title="Models left after each round">
    <${Chart} options=${options} data=${data} context=${{ field }} description="Of ${field} models, ${left} remain after ${count(calls)} answers." short />
  <//>`;
}

function Standings({ study: { result, settings, members, due, status } }) {
  const { scale } = members[0];
  const sign = settings.lower_is_better ? 1 : -1;
  const place = ({ name }) => (result.contenders.includes(name) ? result.contenders.indexOf(name) : members.length);
  const rows = members
    .map((member) => ({ ...member, ...result.models[member.name] }))
    .sort((a, b) => place(a) - place(b) || b.labels - a.labels || sign * (a.estimate - b.estimate));
  const shared = axisFor(rows, scale);
  const most = Math.max(...rows.map(({ labels }) => labels));
  function standing({ name, out_at: outAt }) {
    if (outAt != null) return html`<span class="muted">Out after ${counted(outAt, "question")}</span>`;
    if (name === result.best) return html`<${Badge} tone=${result.decided ? "good" : "active"}>${result.decided ? "Winner" : "Leads"}<//>`;
    return html`<${Badge}>Still in<//>`;
  }
  const isDue = ({ name }) => status === "running" && result.calls > 0 && due.includes(name) && due.length < result.contenders.length;
  const columns = [
    ["Model", (row) => html`<a href=${path`#/sessions/${row.session}`}>${row.name}</a> ${isDue(row) && html`<${Badge} tone="active">Its turn<//>`}`, "text"],
    ["Standing", standing, "short whole", ""],
    [html`<${Axis} axis=${shared} scale=${scale} />`, (row) => html`<${Range} of=${row} axis=${shared} faint=${row.out_at != null} />`, "plot"],
    [settings.sampled ? "Expected score" : "Score", (row) => score(row.estimate, scale), "number"],
    ["Interval", (row) => (isExact(row) ? "exact" : interval(row, scale)), "number"],
    ["Asked", (row) => html`${count(row.labels)}<${Share} part=${row.labels / most} />`, "number"],
  ];
  return html`<${Card} title="Standings">
    <${LongTable} name="Standings" columns=${columns} rows=${rows} marked=${({ name }) => name === result.best} />
    <${Aside}>${`Each interval is the model's own, and they may overlap even when there is a winner: a race compares answers to the same questions, which tells models apart much sooner. A model is out once it is shown not to beat the leader by more than the tolerance${status === "running" ? ", and comes back if the lead changes" : ""}.`}<//>
  <//>`;
}

export function Race({ study, results, commands }) {
  const { result, settings, members } = study;
  const figures = [
    ["Still in", `${result.contenders.length} of ${members.length}`],
    ["Tolerance", String(result.tolerance), "a smaller gap counts as a tie"],
    ["Share of full runs", share(result.share_of_full_run), `${count(result.calls)} answers, where full runs take ${count(result.questions)}`],
    ...spendingFigures(result, settings),
  ];
  return html`<section class="card" aria-label="Result">
      <${Finding} headline=${headline(study)}>${study.conclusion}<//>
      ${result.calls > 0 && html`<${Figures} items=${figures} />`}
    </section>
    ${commands}
    <${Standings} study=${study} />
    <${Remaining} results=${results} field=${members.length} />`;
}
