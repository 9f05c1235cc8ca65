import { html } from "../vendor/htm-preact.js";
import { get, path, post } from "../api.js";
import { bar, confidence, count, fixed, interval, money, quotedInterval, ratio, score, sessionName, share, when } from "../format.js";
import { useAction, useLoader, useMay } from "../hooks.js";
import { Axis, Badge, Card, Figures, Heading, Loaded, Notes, Problem, Range, Table } from "../ui.js";
import { Band } from "./band.js";
import { Commands } from "./commands.js";
import { useLiveSession } from "./live.js";
import { SessionStatus } from "./sessions.js";

// A score this far from its prediction, on a scale of 0 to 1, is marked.
const SURPRISE = 0.75;
const RECENT = 30;
const SCOPES = {
  run: "The intervals are about the score of a full run on this bank. They do not cover other prompts, seeds or questions.",
  expected: "The intervals are about the model's expected score on this bank: its mean over all the ways it could answer. They do not cover other prompts or questions.",
};
const SETTINGS = ["budget", "width", "threshold", "max_cost", "max_tokens_total", "parent", "method", "average", "seed"];

/** Details that the events do not carry are asked for again while the session runs, and once at its end. */
function useDetails(session, address) {
  const every = () => (session.status === "running" ? 1500 : 0);
  return useLoader(`${address} ${session.status}`, () => get(address), every).previous;
}

function Groups({ session }) {
  const { items: groups, note } = useDetails(session, path`sessions/${session.id}/groups`) ?? {};
  if (!groups?.length) return null;
  const { scale } = session;
  const axis = session.baseline ? [scale[0] - scale[1], scale[1] - scale[0]] : scale;
  const columns = [
    ["Group", (group) => group.name, "text"],
    [html`<${Axis} axis=${axis} scale=${scale} />`, (group) => html`<${Range} of=${group} axis=${axis} />`, "plot wide-only"],
    ["Interval", (group) => interval(group, scale), "number"],
    [session.sampled ? "Calls / questions" : "Asked", (group) => `${count(group.labels)} / ${count(group.questions)}`, "number"],
  ];
  return html`<${Card} title="By group">
    <${Table} name="Groups" columns=${columns} rows=${groups} short />
    <p class="muted small">${note}</p>
  <//>`;
}

function Recent({ session }) {
  const draws = useDetails(session, path`sessions/${session.id}/draws?order=newest&texts=true&limit=${RECENT + session.pending.length}`)?.items;
  if (!draws?.length) return null;
  const [low, high] = session.scale;
  const outcome = (draw) => (draw.score == null || (session.baseline && draw.baseline_score == null) ? null : draw.score - (draw.baseline_score ?? 0));
  const expected = (draw) => (session.baseline ? 0 : low) + draw.prediction * (high - low);
  const isSurprise = (draw) => outcome(draw) != null && Math.abs(outcome(draw) - expected(draw)) >= SURPRISE * (high - low);
  const mark = (draw) => isSurprise(draw) && html`<${Badge} tone="warn">Surprise<//>`;
  const columns = [
    ["Question", (draw) => html`<span class="clamp" title=${draw.question}>${draw.text ?? draw.question}</span>${mark(draw)}`, "text"],
    ["Expected", (draw) => fixed(expected(draw), 2), "number"],
    [session.baseline ? "Difference" : "Score", (draw) => (outcome(draw) == null ? html`<span class="muted">out</span>` : bar(outcome(draw), session.scale)), "number"],
  ];
  return html`<${Card} title="Recent questions"><${Table} name="Questions" columns=${columns} rows=${draws} short /><//>`;
}

function figures(session) {
  const { result, scale, status, level, baseline } = session;
  const { quoted } = result;
  const isRunning = status === "running";
  const waiting = result.scored - result.labels;
  const unused = isRunning ? "wait their turn" : "came too late";
  const isExpected = result.target === "expected";
  const asked = `${count(result.scored)} ${isExpected ? "calls on" : "of"} ${count(result.questions)} questions`;
  const fullRun = result.full_run_cost != null && result.stop_reason !== "exhausted" && `a full run: about ${money(result.full_run_cost)}`;
  return [
    [isExpected ? `Expected ${baseline ? "difference" : "score"}` : baseline ? "Difference" : "Estimate", score(quoted.estimate, scale)],
    [`${confidence(level)} interval`, quotedInterval(session), quoted.interval === "exact" ? "every question was asked" : `the ${quoted.interval} interval`],
    ["Share of a full run", share(result.share_of_full_run), asked],
    ["Label ratio", ratio(result.label_ratio), result.label_ratio != null && `the estimate is worth about ${count(result.random_labels)} ${isExpected ? "calls in equal epochs" : "random labels"}`],
    ["Labels used", count(result.labels), waiting > 0 ? `${count(waiting)} more ${unused}` : waiting < 0 && "counting questions drawn again"],
    ...(result.cost == null ? [] : [["Cost", money(result.cost), fullRun]]),
    ...(result.tokens == null ? [] : [["Tokens", count(result.tokens)]]),
    ...(isRunning ? [["Still needed", count(result.labels_needed), result.labels_needed == null ? "no budget or width is set" : "roughly"]] : []),
  ];
}

function StopButton({ session }) {
  const warning = "Stop this session for good? The result will quote the wider anytime interval.";
  const stop = useAction(() => confirm(warning) && post(path`sessions/${session.id}/stop`));
  return html`<button onClick=${stop.run} disabled=${stop.busy}>Stop</button><${Problem} error=${stop.error} />`;
}

function Details({ session, points, reconnecting }) {
  const isRunning = session.status === "running";
  const mayStop = useMay("evaluate");
  const settings = SETTINGS.filter((name) => session[name] != null);
  const about = html`<a href=${path`#/banks/${session.bank}`}>${session.bank}</a> v${session.bank_version} · started ${when(session.created_at)}`;
  return html`<${Heading} title=${sessionName(session)} about=${about}>
      <span role="status">${reconnecting ? html`<${Badge} tone="warn">Reconnecting<//>` : html`<${SessionStatus} session=${session} />`}</span>
      <a class="button" href=${path`v1/sessions/${session.id}/report`} download="session-${session.id}.html">Report</a>
      <a class="button" href=${path`v1/sessions/${session.id}/draws?format=csv&texts=true`} download>Draws</a>
      ${isRunning && mayStop && html`<${StopButton} session=${session} />`}
    <//>
    <${Notes} notes=${session.method === "paper" ? ["The published method is here for comparison. Its fixed interval covers too rarely where scores are near an end of the scale."] : []} />
    <section class="card" aria-label="Result">
      <p class="lead">${session.conclusion}</p>
      <${Figures} items=${figures(session)} />
      ${points.length > 0 && html`<${Band} session=${session} points=${points} />`}
      <p class="muted small">${SCOPES[session.result.target]}</p>
    </section>
    ${isRunning && html`<details class="card" open=${points.length === 0}><summary>Connect a harness</summary><${Commands} session=${session} /></details>`}
    <div class="halves"><${Groups} session=${session} /><${Recent} session=${session} /></div>
    <p class="muted small">${[...settings.map((name) => `${name.replaceAll("_", " ")} ${name === "threshold" ? bar(session.threshold, session.scale) : session[name]}`), ...session.tags.map((tag) => `tag ${tag}`)].join(" · ")}</p>`;
}

export function Session({ name }) {
  const live = useLiveSession(name);
  return html`<${Loaded} from=${live} view=${(data) => html`<${Details} ...${data} reconnecting=${live.reconnecting} />`} />`;
}
