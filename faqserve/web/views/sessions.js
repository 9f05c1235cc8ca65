import { html } from "../vendor/htm-preact.js";
import { path, withQuery } from "../api.js";
import { Field } from "../forms.js";
import { useListing, useMay, useResource } from "../hooks.js";
import { plain } from "../result.js";
import { usersTags } from "../settings.js";
import { Pager, Table } from "../tables.js";
import { Card, Empty, Heading, Loaded, Small } from "../ui.js";
import { useBanks } from "./banks.js";
import { ABSENT, findings, runColumns } from "./run.js";
import { StudyTable } from "./studies.js";
import { Welcome } from "./welcome.js";

const finding = (place) => (session) => {
  const figure = findings(session)[place];
  return figure ? html`${plain(figure.value)}<${Small}>${figure.label}<//>` : ABSENT;
};

const LISTING = {
  address: ({ id }) => path`#/sessions/${id}`,
  tags: (session) => [`bank v${session.bank_version}`, ...usersTags(session.tags)],
  found: [["Estimate", finding(0), "number"], ["Interval", finding(1), "number"]],
};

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
  const { list, bind, pager, wanted, isFiltered } = useListing("sessions", query, (filter) => ({ groups: false, members: isSearch(filter) }));
  const banks = useBanks().data ?? [];
  const isNew = list.data?.items.length === 0 && !isFiltered && !pager.cursors;
  function view({ items, next }) {
    if (isNew) return html`<${NoSessions} banks=${banks} />`;
    return html`${items.length ? html`<${Card}><${Table} name="Sessions" columns=${runColumns(items, LISTING)} rows=${items} /><//>` : html`<${Empty} title="No session matches these filters" />`}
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
