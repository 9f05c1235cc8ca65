import { html } from "../vendor/htm-preact.js";
import { path, withQuery } from "../api.js";
import { bar, confidence, count, money, quotedEstimate, quotedInterval, ratio, sessionName, share, thresholdOf, when, words } from "../format.js";
import { Field } from "../forms.js";
import { useListing, useMay, useResource } from "../hooks.js";
import { AT_MOST_TAG, usersTags } from "../settings.js";
import { Pager, Table } from "../tables.js";
import { Badge, Card, Empty, Heading, Loaded } from "../ui.js";
import { useBanks } from "./banks.js";
import { Ending } from "./endings.js";
import { StudyTable } from "./studies.js";
import { Welcome } from "./welcome.js";

/** "pass", "fail" or "undecided", as the client's gate has it. A study judges its members itself. */
export function gateOf({ threshold, threshold_error: error, study, tags, result }) {
  if (threshold == null || study) return null;
  if (result.verdict) return (result.verdict === "below") === tags.includes(AT_MOST_TAG) ? "pass" : "fail";
  return result.stop_reason === "exhausted" && !error ? "pass" : "undecided";
}

export function SessionStatus({ session }) {
  const { stop_reason: reason, verdict } = session.result;
  const threshold = thresholdOf(session);
  const shown = threshold != null && bar(threshold, session.scale);
  const tone = { pass: "good", fail: "bad" }[gateOf(session)];
  const isEqual = reason === "exhausted" && !session.threshold_error;
  return html`<span class="badges">
    <${Ending} reason=${reason} />
    ${verdict && html`<${Badge} tone=${tone}>${words(verdict)} ${shown}<//>`}
    ${reason && shown && !verdict && html`<${Badge} tone=${tone}>${isEqual ? "Equal to" : "No verdict against"} ${shown}<//>`}
    ${reason === "decided" && !shown && html`<${Badge}>Race decided<//>`}
  </span>`;
}

export const Small = ({ children }) => (children ? html`<div class="muted small">${children}</div>` : null);

function estimate(session) {
  const { result, baseline } = session;
  const kind = [result.target === "expected" && "expected", baseline && "difference"].filter(Boolean).join(" ");
  return html`${quotedEstimate(session)}<${Small}>${kind}<//>`;
}

const hasSpent = ({ result }) => result.cost != null || result.tokens != null;

function spent({ result }) {
  if (!hasSpent({ result })) return html`<span class="absent">–</span>`;
  return html`${result.cost != null && money(result.cost)}<${Small}>${result.tokens != null && `${count(result.tokens)} tokens`}<//>`;
}

const columnsFor = (sessions) => [
  ["Model", (session) => html`<a href=${path`#/sessions/${session.id}`}>${sessionName(session)}</a><${Small}>${[`${session.bank} v${session.bank_version}`, ...usersTags(session.tags)].join(" · ")}<//>`, "text"],
  ["Status", (session) => html`<${SessionStatus} session=${session} />`, "whole", ""],
  ["Estimate", estimate, "number"],
  ["Interval", (session) => html`${quotedInterval(session)}<${Small}>${session.result.level !== 0.95 && `at ${confidence(session.result.level)}`}<//>`, "number"],
  ["Of a full run", ({ result }) => html`${share(result.share_of_full_run)}<${Small}>${`${count(result.scored)} asked`}<//>`, "number"],
  ["Label ratio", (session) => ratio(session.result.label_ratio), "number wide-only"],
  sessions.some(hasSpent) && ["Cost", spent, "number"],
  ["Started", (session) => when(session.created_at), "short muted wide-only"],
];

/** Someone whose first run was a suite must not be told that nothing has run. */
function NoSessions({ banks }) {
  const view = ({ items }) =>
    items.length
      ? html`<${Card} title="So far there are only suites and races"><${StudyTable} studies=${items} /><//>`
      : html`<${Welcome} hasBanks=${banks.length > 0} />`;
  return html`<${Loaded} from=${useResource("studies?limit=10", () => 2000)} view=${view} />`;
}

export function Sessions({ query }) {
  const isSearch = (wanted) => Boolean(wanted.search || wanted.tag_search || wanted.bank);
  const { list, bind, pager, wanted, isFiltered } = useListing("sessions", query, (own) => ({ groups: false, members: isSearch(own) }));
  const banks = useBanks().data ?? [];
  const isNew = list.data?.items.length === 0 && !isFiltered && !pager.cursors;
  function view({ items, next }) {
    if (isNew) return html`<${NoSessions} banks=${banks} />`;
    return html`${items.length ? html`<${Card}><${Table} name="Sessions" columns=${columnsFor(items)} rows=${items} /><//>` : html`<${Empty} title="No session matches these filters" />`}
      <${Pager} ...${pager} next=${next} />
      ${!isSearch(wanted) && html`<p class="muted small">The parts of <a href="#/studies">suites and races</a> are listed here only when you search.</p>`}`;
  }
  const lead = isNew
    ? "faqserve scores a model from a fraction of a benchmark's questions, and says how sure it is."
    : "Each session is one evaluation: quote its interval, and open it to see what may be concluded.";
  return html`<${Heading} title="Sessions" lead=${lead}>
      ${useMay("evaluate") && banks.length > 0 && html`<a class="button primary" href=${withQuery("#/new-session", { bank: wanted.bank })}>New session</a>`}
    <//>
    ${!isNew &&
    html`<div class="fields filters" role="search">
      <${Field} label="Model" type="search" placeholder="Part of a name" ...${bind("search")} />
      <${Field} label="Tag" type="search" placeholder="Part of a tag" ...${bind("tag_search")} />
      <${Field} label="Bank" options=${[["", "All"], ...banks.map(({ name }) => name)]} ...${bind("bank")} />
      <${Field} label="Status" options=${[["", "All"], ["running", "Running"], ["finished", "Finished"]]} ...${bind("status")} />
    </div>`}
    <${Loaded} from=${list} view=${view} keepPrevious />`;
}
