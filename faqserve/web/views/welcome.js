// What a server without results shows in the place of an empty list.

import { html } from "../vendor/htm-preact.js";
import { useMay } from "../hooks.js";
import { explained } from "../terms.js";
import { Aside, Card, Empty } from "../ui.js";
import { FirstCommand } from "./commands.js";

const STEPS = [
  ["It asks a few questions", "The history of earlier models shows which questions tell the most about a new one."],
  ["It gives a range", "You get the score of a full run as an interval, which narrows while you watch."],
  ["It stops early", "A session ends at the width, the budget or the verdict that you ask for."],
];

export function Welcome({ hasBanks }) {
  const [mayAdd, mayEvaluate] = [useMay("admin"), useMay("evaluate")];
  if (!mayAdd) {
    return html`<${Empty} title="No sessions yet">
      <p>${mayEvaluate && hasBanks ? html`<a href="#/new-session">Start the first one.</a>` : explained(`They appear here once ${hasBanks ? "someone" : "an admin has added a bank, and someone"} evaluates a model.`)}</p>
    <//>`;
  }
  return html`<${Card} title="Evaluate your first model">
      <p>${explained("Run this in a terminal. It makes the bank, fetches any public history of the task, and stops once the score is known to about ±0.025. The run appears on this page.")}</p>
      <${FirstCommand} />
      <${Aside}>${"It needs faqserve's extra lm-eval."}<//>
    <//>
    <div class="thirds">${STEPS.map(([title, text]) => html`<${Card} title=${title}><p>${explained(text)}</p><//>`)}</div>
    <p>
      ${"Or "}${hasBanks && html`<a href="#/new-session">start a session</a>${" for any other harness, "}`}
      <a href="#/upload">upload earlier results</a>${" or "}<a href="#/catalogue">browse the public histories</a>.
    </p>`;
}
