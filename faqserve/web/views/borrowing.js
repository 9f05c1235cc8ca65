// What a bank borrows from another, and the dialog that has it borrow.

import { html } from "../vendor/htm-preact.js";
import { Dialog } from "../actions.js";
import { formData, path, post } from "../api.js";
import { Field } from "../forms.js";
import { useFields, useMay } from "../hooks.js";
import { goTo } from "../navigation.js";
import { Aside, Card, Notes } from "../ui.js";
import { useBanks } from "./banks.js";

/** How many of the bank's questions match its donor's, with the server's warnings. It is known once the bank is fitted. */
export function Match({ bank }) {
  const borrowing = bank?.donor && bank.summary?.borrowing;
  return borrowing ? html`<div class="stack close"><p>${borrowing.sentence}</p><${Notes} notes=${borrowing.warnings} /></div>` : null;
}

function Borrow({ bank }) {
  const others = (useBanks().data ?? []).map(({ name }) => name).filter((name) => name !== bank.name);
  const [{ donor }, bind] = useFields({});
  async function borrow() {
    const made = await post(path`banks/${bank.name}/history`, formData({ donor }));
    goTo(path`#/banks/${bank.name}`, [`Version ${made.version} borrows from '${donor}'.`, ...made.warnings]);
  }
  return html`<${Dialog} label=${bank.donor ? "Borrow another" : "Borrow a history"} title="Borrow a history" confirm="Borrow" onConfirm=${borrow}>
    <${Field} label="Borrow from" required options=${[["", "Choose…"], ...others]} ...${bind("donor")} />
    <p>This makes a new version with the same questions and scores. To borrow a public history, first <a href="#/catalogue">pull it</a>.</p>
  <//>`;
}

export function Borrowing({ bank, mayChange }) {
  const mayBorrow = useMay("admin") && mayChange;
  if (!bank.donor && !mayBorrow) return null;
  return html`<${Card} title="Borrowed history" aside=${mayBorrow && html`<${Borrow} bank=${bank} />`}>
    ${bank.donor
      ? html`<p>It borrows from <a href=${path`#/banks/${bank.donor}`}>${bank.donor}</a>.</p>`
      : html`<${Aside}>${"Another bank's history can guide runs on this one, where their questions match. It never biases a result."}<//>`}
    <${Match} bank=${bank} />
  <//>`;
}
