// The form that starts a labelling on a table of replies.

import { html, useState } from "../vendor/htm-preact.js";
import { formData, get, path, post, withQuery } from "../api.js";
import { DropZone, Field, isBlank, namesIn, numberIn, Tick } from "../forms.js";
import { useAction, useFields, useLoader, useResource, useSettled } from "../hooks.js";
import { goTo } from "../navigation.js";
import { Card, Heading, Notes, Problem } from "../ui.js";
import { LABELS_TAG } from "./labels.js";

const FIT_POLL_MS = 300;

async function untilFitted(bank) {
  while ((await get(path`banks/${bank}`)).status === "fitting") await new Promise((done) => setTimeout(done, FIT_POLL_MS));
}

function Reading({ read }) {
  const [earlier] = useResource(withQuery("sessions", { bank: read.request.bank, tag: LABELS_TAG, groups: false, limit: 1 })).data?.items ?? [];
  const again = earlier && html`These items <a href=${path`#/labels/${earlier.id}`}>have a labelling</a> already. A new one does not get its grades.`;
  return html`<${Card} title="How the table was read">
    <${Notes} notes=${[again, ...read.warnings].filter(Boolean)} />
    ${read.notes.map((note) => html`<p>${note}.</p>`)}
  <//>`;
}

export function NewLabelling() {
  const [typed, bind, set] = useFields({ level: "0.95" });
  const [{ files, choice }, choose] = useState({ files: [], choice: 0 });
  const send = (query) => post(withQuery("labellings/items", query), formData({ table: files, scale: typed.scale?.trim(), column: namesIn(typed.column, "\n") }));
  const reading = JSON.stringify([choice, typed.scale, typed.column]);
  const isSettled = useSettled(reading, 400) === reading;
  const preview = useLoader(files.length && isSettled ? reading : null, () => send({ dry_run: true }));
  const read = preview.data;
  const { scale: [low, high] = [0, 1], request: { model, baseline } = {} } = read ?? preview.previous ?? {};
  // A width is only suggested while nothing else says when to stop, since it could end a gate undecided.
  const width = typed.width ?? ([typed.threshold, typed.budget].every(isBlank) ? String(+((high - low) / 10).toPrecision(12)) : "");
  const start = useAction(async () => {
    const { request } = await send();
    await untilFitted(request.bank);
    const names = { model: typed.model?.trim() || request.model, baseline: request.baseline && (typed.baseline?.trim() || request.baseline) };
    const stop = { width: numberIn(width), budget: numberIn(typed.budget), threshold: numberIn(typed.threshold), at_most: typed.atMost, level: numberIn(typed.level) };
    goTo(path`#/grade/${(await post("labellings", { ...request, ...names, ...stop, rubric: typed.rubric.trim() })).id}`);
  });
  const figure = baseline ? "difference" : "score";
  const sign = baseline ? " The difference is the system's score less the baseline's." : "";
  const forLogs = html`<p>Give <code>faqserve label</code> the id of a finished run, where that run was made.</p>`;
  return html`<${Heading} title="New labelling" lead="Choose a table of replies and say how to grade them: nothing is stored until you start." />
    <form class="stack" onSubmit=${start.run}>
      <${DropZone} label="Replies" hint="Drop or choose a table with the columns id, prompt, reply and judge." files=${files} onFiles=${(chosen) => choose({ files: chosen, choice: choice + 1 })} forLogs=${forLogs} />
      <${Problem} error=${preview.error} />
      ${read && html`<${Reading} read=${read} />`}
      <${Card} title="How to grade">
        <${Field} label="Rubric" required lines="4" hint="Graders see this above each reply." ...${bind("rubric")} />
        <div class="fields">
          <${Field} label="Scale" placeholder="Fail or pass" hint="The lowest and highest mark, such as 1,5." ...${bind("scale")} />
          <${Field} label="Column" lines="2" hint="For unusual names, ROLE=COLUMN on each line, such as reply=text." ...${bind("column")} />
          <${Field} label="Name" placeholder=${model} hint="Of the system that replied." ...${bind("model")} />
          ${baseline && html`<${Field} label="The baseline's name" placeholder=${baseline} ...${bind("baseline")} />`}
        </div>
      <//>
      <${Card} title="When to stop">
        <div class="fields">
          <${Field} label="Width" type="number" min="0" hint="Stop once the interval is no wider than this." ...${bind("width")} value=${width} />
          <${Field} label="Budget" type="number" step="1" min="1" hint="Stop after this many items." ...${bind("budget")} />
          <${Field} label="Threshold" type="number" hint=${`Stop once the ${figure} is shown to lie above or below this.${sign}`} ...${bind("threshold")} />
          <${Field} label="Confidence" type="number" required hint="How often the interval holds the true score." ...${bind("level")} />
        </div>
        ${!isBlank(typed.threshold) && html`<${Tick} checked=${typed.atMost} onTick=${(ticked) => set("atMost", ticked)}>Lower is better, so a ${figure} under the threshold passes<//>`}
      <//>
      <${Problem} error=${start.error} />
      <div class="bar">
        <button class="primary" disabled=${!read || start.busy}>Start labelling</button>
        <span class="muted" role="status">${start.busy ? "Storing the items…" : files.length > 0 && !read && !preview.error && "Reading the table…"}</span>
      </div>
    </form>`;
}
