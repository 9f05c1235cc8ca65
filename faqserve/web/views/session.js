import { html } from "../vendor/htm-preact.js";
import { Delete, Export, tableFiles } from "../actions.js";
import { path } from "../api.js";
import { bar, confidence, count, quotedEstimate, quotedInterval, ratio, sessionName, share, when, words } from "../format.js";
import { useMay } from "../hooks.js";
import { explained } from "../terms.js";
import { Aside, Badge, Figures, Finding, Heading, Loaded, Notes } from "../ui.js";
import { Band } from "./band.js";
import { SessionCommands } from "./commands.js";
import { Extend, spendingFigures, Stop } from "./endings.js";
import { useLiveSession } from "./live.js";
import { About, Groups, Metrics, Recent } from "./session-parts.js";
import { gateOf, SessionStatus } from "./sessions.js";

const SCOPES = {
  run: "The intervals are about the score of a full run on this bank. They do not cover other prompts, seeds or questions.",
  expected: "The intervals are about the model's expected score on this bank: its mean over all the ways it could answer. They do not cover other prompts or questions.",
};
const PAPER = "This session uses the method of the paper, for comparison. Its fixed interval misses too often where scores are near an end of the scale.";

function headline(session, mayFeed) {
  const { result, scale, model, baseline } = session;
  const { quoted, verdict } = result;
  const isRunning = session.status === "running";
  if (quoted.estimate == null) {
    return isRunning ? `This session waits for its first scores${mayFeed ? ": run the command below" : ""}.` : "This session ended without a score.";
  }
  const subject = `the ${result.target === "expected" ? "expected " : ""}${baseline ? "difference" : "score"}`;
  if (session.top_up) return `This session ${isRunning ? "fills" : "filled"} in questions that ${session.top_up} lacks, and its score is about those alone.`;
  const gate = gateOf(session);
  if (gate === "undecided") return isRunning ? "It is too early to pass or fail the model." : "The model neither passes nor fails: the run ended undecided.";
  if (gate) return `The model ${gate === "pass" ? "passes" : "fails"}: ${subject} is ${verdict ?? "equal to"} ${bar(session.threshold, scale)}.`;
  if (baseline && session.threshold == null) {
    if (verdict) return `${model} scores ${verdict === "above" ? "higher" : "lower"} than ${baseline}.`;
    if (quoted.interval === "exact") return "The two models have the same score.";
    return `Neither model is ${isRunning ? "yet " : ""}shown to score higher.`;
  }
  return `${words(subject)} is ${quoted.interval === "exact" ? "" : "about "}${quotedEstimate(session)}${isRunning ? ", and may still move" : ""}.`;
}

function figures(session) {
  const { result, status, level, baseline } = session;
  const { quoted } = result;
  const isRunning = status === "running";
  const waiting = result.scored - result.labels;
  const unused = isRunning ? "wait their turn" : "came too late";
  const isExpected = result.target === "expected";
  const asked = `${count(result.scored)} ${isExpected ? "calls on" : "of"} ${count(result.questions)} questions`;
  return [
    [isExpected ? `Expected ${baseline ? "difference" : "score"}` : baseline ? "Difference" : "Estimate", quotedEstimate(session), baseline && "the model less the baseline"],
    [`${confidence(level)} interval`, quotedInterval(session), quoted.interval === "exact" ? "every question was asked" : `the ${quoted.interval} interval`],
    ["Share of a full run", share(result.share_of_full_run), asked],
    ["Label ratio", ratio(result.label_ratio), result.label_ratio != null && `worth about ${count(result.random_labels)} ${isExpected ? "calls in equal epochs" : "random questions"}`],
    ["Labels used", count(result.labels), waiting > 0 ? `${count(waiting)} more ${unused}` : waiting < 0 && "counting questions drawn again"],
    ...spendingFigures(result, session),
    isRunning && result.labels_needed != null && ["Still needed", count(result.labels_needed), "roughly"],
  ];
}

function canBeExtended(session) {
  const isOneRun = session.sampled && ["width", "budget", "threshold", "max_cost", "max_tokens_total"].every((name) => session[name] == null);
  return session.status === "finished" && session.method !== "paper" && session.result.stop_reason !== "exhausted" && !isOneRun;
}

function Buttons({ session, reload }) {
  const { id, result } = session;
  const address = path`sessions/${id}`;
  const files = [
    ["Report", "One page with the finding and its chart, to pass on.", `${address}/report`, `session-${id}.html`],
    ...tableFiles(`${address}/export`),
    ["Questions", "What was asked, with texts and scores, as CSV.", `${address}/export?part=questions&format=csv`],
    ["Draws", "All that it takes to recompute the result, as CSV.", `${address}/draws?format=csv&texts=true`],
  ];
  const own = { what: "session", address, onDone: reload };
  return html`${result.scored > 0 && html`<a class="button" href=${path`#/changes/${id}`}>What changed</a>`}
    <${Export} files=${files} />
    ${!session.study &&
    html`${session.status === "running" && html`<${Stop} ...${own} />`}
      ${canBeExtended(session) && html`<${Extend} ...${own} limits=${["width"]} settings=${session} result=${result} spent=${result.labels} />`}
      <${Delete} ...${own} then="#/sessions"><p>Its scores and its result go. A row that it added to the history stays.</p><//>`}`;
}

function Details({ session, points, reconnecting, reload }) {
  const { result } = session;
  const mayFeed = useMay("evaluate") && session.status === "running" && !session.study;
  const isWaiting = result.labels === (result.earlier.at(-1)?.labels ?? 0);
  const about = html`<a href=${path`#/banks/${session.bank}?version=${session.bank_version}`}>${session.bank} v${session.bank_version}</a> · started ${when(session.created_at)}
    ${session.study && html`${" · part of "}<a href=${path`#/studies/${session.study}`}>a suite or a race</a>`}`;
  const notes = [
    reconnecting && "The connection to the server is lost, so these figures may be out of date.",
    session.method === "paper" && explained(PAPER),
    mayFeed && isWaiting && result.labels > 0 && "The session was extended, and waits for scores: run the command below.",
  ];
  return html`<${Heading} title=${sessionName(session)} about=${about}>
      <span role="status">${reconnecting ? html`<${Badge} tone="warn">Reconnecting<//>` : html`<${SessionStatus} session=${session} />`}</span>
      <${Buttons} session=${session} reload=${reload} />
    <//>
    <${Notes} notes=${notes.filter(Boolean)} />
    <section class="card" aria-label="Result">
      <${Finding} headline=${headline(session, mayFeed)}>${session.conclusion}<//>
      ${result.scored > 0 && html`<${Figures} items=${figures(session)} />`}
      ${points.length > 0 && html`<${Band} session=${session} points=${points} /><${Aside}>${SCOPES[result.target]}<//>`}
    </section>
    ${mayFeed && html`<details class="card" open=${isWaiting}><summary>Connect a harness</summary><${SessionCommands} session=${session} /></details>`}
    <${Metrics} session=${session} />
    ${result.scored > 0 && html`<${Groups} session=${session} />`}
    <div class="halves"><${About} session=${session} /><${Recent} session=${session} /></div>`;
}

export function Session({ name }) {
  const live = useLiveSession(name);
  return html`<${Loaded} from=${live} view=${(data) => html`<${Details} ...${data} reconnecting=${live.reconnecting} reload=${live.reload} />`} />`;
}
