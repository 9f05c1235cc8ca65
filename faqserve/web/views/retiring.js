// Retiring a bank's questions, and bringing them back.

import { html } from "../vendor/htm-preact.js";
import { Dialog } from "../actions.js";
import { path, post } from "../api.js";
import { counted } from "../format.js";
import { useAction, useMay, useResource } from "../hooks.js";
import { goTo } from "../navigation.js";
import { LongTable } from "../tables.js";
import { Card, Problem, Small } from "../ui.js";

const MOST_NAMED = 10;

export const questionCell = (question) =>
  html`<span class="clamp">${question.text ?? question.id}</span><${Small}>${[question.text && question.id, question.group].filter(Boolean).join(" · ")}<//>`;

/** `onDone` gets the bank's new version. */
export function Retire({ bank, questions, label, name, onDone }) {
  const some = counted(questions.length, "question");
  const retire = () => post(path`banks/${bank}/retire`, { questions }).then(onDone);
  if (!useMay("admin")) return null;
  return html`<${Dialog} label=${label ?? `Retire ${some}`} name=${name} title="Retire ${some}?" confirm="Retire" onConfirm=${retire}>
    <p>${questions.slice(0, MOST_NAMED).join(", ")}${questions.length > MOST_NAMED && " and others"}</p>
    <p>In the next version of ${bank}, no session asks a retired question, and no score counts it. Its history is kept, and you can restore it.</p>
    <p>Results so far stay as they are. Those that estimate the score on the present questions leave the leaderboard.</p>
  <//>`;
}

function Restore({ bank, id }) {
  const restore = useAction(async () => {
    const made = await post(path`banks/${bank.name}/restore`, { questions: [id] });
    goTo(path`#/banks/${bank.name}`, [`Version ${made.version} has the question back.`]);
  });
  return html`<button aria-label="Restore ${id}" onClick=${restore.run} disabled=${restore.busy}>Restore</button><${Problem} error=${restore.error} />`;
}

export function Retired({ bank, isOld }) {
  const { items = [] } = useResource(path`banks/${bank.name}/retired?version=${bank.version}&limit=100000`).data ?? {};
  const mayRestore = useMay("admin") && !isOld;
  const columns = [["Question", questionCell, "text"], mayRestore && ["Action", ({ id }) => html`<${Restore} key=${id} bank=${bank} id=${id} />`, "number wraps", ""]];
  return items.length ? html`<${Card} title="Retired questions"><${LongTable} name="Retired questions" columns=${columns} rows=${items} short /><//>` : null;
}
