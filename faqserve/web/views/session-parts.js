// The cards under a session's result.

import { html } from "../vendor/htm-preact.js";
import { get, path } from "../api.js";
import { bar, confidence, count, counted, fixed, interval, isExact, money, possible, score } from "../format.js";
import { useLoader } from "../hooks.js";
import { metricIn, usersTags } from "../settings.js";
import { Axis, axisFor, LongTable, Range, Table } from "../tables.js";
import { explained, Term } from "../terms.js";
import { Aside, Badge, Card, Facts, Problem } from "../ui.js";

// A score this far from its prediction, on a scale of 0 to 1, is marked.
const SURPRISE = 0.75;
const RECENT = 30;
const METHODS = { random: "A plain random sample", paper: "That of the paper, for comparison" };

/** Details that the events do not carry are asked for again while the session runs, and at each change after. */
function useDetails(session, address) {
  const isRunning = session.status === "running";
  const { previous, error } = useLoader(`${address} ${isRunning || session.revision}`, () => get(address), () => (isRunning ? 1500 : 0));
  return { ...previous, error };
}

export function Groups({ session }) {
  const { items: groups, note, error } = useDetails(session, path`sessions/${session.id}/groups`);
  if (!groups?.length) return null;
  const { scale, baseline } = session;
  const mark = baseline ? 0 : null;
  const axis = axisFor(groups, possible(scale, baseline), mark);
  const columns = [
    ["Group", (group) => group.name, "text"],
    [html`<${Axis} axis=${axis} scale=${scale} />`, (group) => html`<${Range} of=${group} axis=${axis} mark=${mark} />`, "plot"],
    [baseline ? "Difference" : "Estimate", (group) => score(group.estimate, scale), "number"],
    ["Interval", (group) => (isExact(group) ? "exact" : interval(group, scale, mark)), "number"],
    ["Asked", (group) => `${count(group.labels)} ${session.sampled ? "on" : "of"} ${count(group.questions)}`, "number"],
  ];
  return html`<${Card} title="By group">
    <${Problem} error=${error}>What follows may be out of date.<//>
    <${LongTable} name="Groups" columns=${columns} rows=${groups} short />
    <${Aside}>${`${baseline ? "The upright line marks no difference. " : ""}${note}`}<//>
  <//>`;
}

export function Recent({ session }) {
  const { items: draws } = useDetails(session, path`sessions/${session.id}/draws?order=newest&texts=true&limit=${RECENT + session.pending.length}`);
  if (!draws?.length) return null;
  const [low, high] = session.scale;
  const outcome = (draw) => (draw.score == null || (session.baseline && draw.baseline_score == null) ? null : draw.score - (draw.baseline_score ?? 0));
  const expected = (draw) => (session.baseline ? 0 : low) + draw.prediction * (high - low);
  const isSurprise = (draw) => outcome(draw) != null && Math.abs(outcome(draw) - expected(draw)) >= SURPRISE * (high - low);
  const isUnused = (draw) => session.status === "finished" && outcome(draw) != null && !draw.counted;
  const mark = (draw) => html`${isSurprise(draw) && html`<${Badge} tone="warn">Surprise<//>`} ${isUnused(draw) && html`<${Badge}>Too late to count<//>`}`;
  const missing = html`<span class="muted">${session.status === "running" ? "waiting" : "none"}</span>`;
  const columns = [
    ["Question", (draw) => html`<span class="clamp" title=${draw.question}>${draw.text ?? draw.question}</span>${mark(draw)}`, "text"],
    ["Predicted", (draw) => fixed(expected(draw), 2), "number"],
    [session.baseline ? "Difference" : "Score", (draw) => (outcome(draw) == null ? missing : bar(outcome(draw), session.scale)), "number"],
  ];
  return html`<${Card} title="Recent questions">
    <${Table} name="Questions" columns=${columns} rows=${draws} short />
    <${Aside}>${"Questions are chosen for being hard to predict, so their plain mean is not the score, and a surprise is no fault."}<//>
  <//>`;
}

export function Metrics({ session }) {
  const { metrics, result } = session;
  if (!Object.keys(metrics).length) return null;
  const scale = (name) => (metrics[name].most ? [0, 1] : (metrics[name].scale ?? session.scale));
  const columns = [
    ["Metric", ([name]) => name, "text"],
    [session.baseline ? "Difference" : "Estimate", ([name, own]) => score(own.estimate, scale(name)), "number"],
    [`${confidence(result.level)} interval`, ([name, own]) => (result.quoted.interval === "exact" ? "exact" : interval(own, scale(name))), "number"],
  ];
  const found = Object.entries(result.metrics);
  return html`<${Card} title="Further metrics">
    ${found.length ? html`<${Table} name="Metrics" columns=${columns} rows=${found} />` : html`<p class="muted">${Object.keys(metrics).join(", ")}: shown once the session has finished.</p>`}
  <//>`;
}

function helpOfHistory({ result, status, method }) {
  if (method === "random" || !result.history) return null;
  if (result.history === "none") return "The bank had none, so there was little to save. Add earlier results, or pull public ones, and the next run costs less.";
  const source = result.history === "own" ? "The bank's own history" : result.credit ? "A public history" : "A borrowed history";
  if (result.history_helped == null) return `${source} ${status === "running" ? "guides" : "guided"} the choice of questions.`;
  const [does, doesNot] = status === "running" ? ["is helping so far", "is not helping so far"] : ["helped", "did not help this model"];
  return result.history_helped
    ? `${source} ${does}: a random sample would take about ${counted(result.random_labels, "question")}, against ${count(result.scored)}.`
    : `${source} ${doesNot}: a random sample would do about as well, or better. The interval holds all the same.`;
}

function joining({ add_to_history: wanted, history_status: status, history_version: version, bank }) {
  if (status === "added") return html`Yes, in <a href=${path`#/banks/${bank}?version=${version}`}>version ${version}</a> of the bank.`;
  if (status === "skipped") return "No: it has no score on the bank's present questions and settings.";
  if (status === "waiting") return "Not yet: its scores will be in the bank's next version.";
  return wanted ? "Not yet: its scores join once it has finished." : "No: it was not asked to.";
}

export function About({ session }) {
  const { result, scale } = session;
  const earlier = result.earlier.map((one) => `${interval(one, scale)} at ${counted(one.labels, "label")}`);
  const items = [
    ["The result is about", result.target === "expected" ? html`The model's <${Term} name="expected score" />, since it answers at random.` : html`One <${Term} name="full run" />.`],
    ["History", helpOfHistory(session)],
    ["Source", result.credit],
    ["Joined the history", joining(session)],
    ["Before it was extended", earlier.join("; ")],
    ["Metric", metricIn(session.tags)],
    ["Questions", session.subset_size && `A subset of ${count(session.subset_size)}`],
    ["Average", session.average === "macro" && explained("Macro")],
    ["Baseline", session.baseline],
    ["Reference", session.reference],
    ["Parent", session.parent],
    ["Width", session.width],
    ["Budget", session.budget && count(session.budget)],
    ["Threshold", session.threshold != null && bar(session.threshold, scale)],
    ["Max cost", session.max_cost && money(session.max_cost)],
    ["Max tokens", session.max_tokens_total && count(session.max_tokens_total)],
    ["A failed call scores", session.failure_score],
    ["Method", explained(METHODS[session.method])],
    ["Tags", usersTags(session.tags).join(", ")],
    ["Seed", Number.isSafeInteger(session.seed) && String(session.seed)],
  ];
  return html`<${Card} title="About this session"><${Facts} items=${items} /><//>`;
}
