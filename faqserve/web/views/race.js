// A race: who leads, who may still win, and when the others dropped out.

import { html, useMemo } from "../vendor/htm-preact.js";
import { path } from "../api.js";
import { axis, Chart } from "../chart.js";
import { count } from "../format.js";
import { byNames, Result, ResultTable } from "../result.js";
import { Axis, axisFor, Range } from "../tables.js";
import { Badge, Card } from "../ui.js";

const WHOLE_STEPS = [1, 2, 5, 10, 20, 50, 100];

const options = (colours, latest) => ({
  padding: [10, 16, 0, 0],
  scales: { x: { time: false, range: (_, __, most) => [0, most] }, y: { range: () => [0, latest().field] } },
  axes: [axis(colours, { label: "calls, over all models", labelSize: 18, size: 30 }), axis(colours, { incrs: WHOLE_STEPS })],
  series: [{}, { stroke: colours.accent, fill: colours["accent-soft"], width: 2, paths: uPlot.paths.stepped({ align: 1 }), points: { show: true, size: 6, fill: colours.accent } }],
});

function Remaining({ results, field }) {
  const points = results.filter((one, place) => one.calls !== results[place + 1]?.calls).map((one) => [one.calls, one.contenders.length]);
  const data = useMemo(() => [0, 1].map((part) => points.map((point) => point[part])), [String(points)]);
  if (points.length < 2) return null;
  const [calls, left] = points.at(-1);
  return html`<${Card} title="Models left after each round">
    <${Chart} options=${options} data=${data} context=${{ field }} description="Of ${field} models, ${left} remain after ${count(calls)} calls." short />
  <//>`;
}

function Standings({ study: { view, result, members, due, status, deleted } }) {
  const [{ scale }, sessions, { models }] = [members[0], byNames(members), result];
  const shared = axisFor(Object.values(models), scale);
  const most = Math.max(...Object.values(models).map(({ labels }) => labels));
  const isDue = (name) => status === "running" && result.calls > 0 && due.includes(name) && due.length < result.contenders.length;
  const link = (name) => deleted.includes(name) ? name : html`<a href=${path`#/sessions/${sessions.get(name).session}`}>${name}</a> ${isDue(name) && html`<${Badge} tone="active">Its turn<//>`}`;
  const plot = [html`<${Axis} axis=${shared} scale=${scale} />`, (name) => html`<${Range} of=${models[name]} axis=${shared} faint=${!result.contenders.includes(name)} />`, "plot"];
  return html`<${ResultTable} table=${view.tables[0]} link=${link} plot=${plot} share=${(name) => models[name].labels / most} marked=${(name) => view.tables[0].rows.some((row) => row.name === name && row.tone !== "plain")} />`;
}

export const Race = ({ study, results, children }) =>
  html`<${Result} view=${study.view} />
    ${children}
    <${Standings} study=${study} />
    <${Remaining} results=${results} field=${study.members.length} />`;
