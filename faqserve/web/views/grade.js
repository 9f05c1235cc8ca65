// The page on which people grade. It asks only for routes that have no judge's score and no system's name.

import { html, useContext, useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.js";
import { path, post, request } from "../api.js";
import { Field } from "../forms.js";
import { Access, useFields, useResource } from "../hooks.js";
import { Badges, plain } from "../result.js";
import { Card, Figures, Heading, Loaded, Problem } from "../ui.js";

const [LOOK_MS, WAIT_MS, RENEW_MS] = [3000, 2000, 60000];
const SIDES = ["Reply A", "Reply B"];
const isTransient = ({ status }) => status === 0 || status === 429 || status >= 500;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * One grader's place. `item` is the one in hand, `last` the one before it with its scores, and `marks` the
 * scores so far of the one on show, which is `last` while `correcting`.
 */
function useGrading(id, grader, onDesk) {
  const [state, setState] = useState({ marks: [], busy: true });
  // Keys can come faster than the page is drawn, so handlers read the state from here.
  const now = useRef(state);
  const update = (news) => setState((now.current = { ...now.current, ...news }));
  const address = path`labellings/${id}/grade`;

  /** The server takes a repeated request as one, so a grade is sent until it has arrived. */
  async function send(body, then = {}) {
    const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
    update({ busy: true });
    while (!now.current.left) {
      try {
        const { items, overruled, ...desk } = await request("POST", address, { grader, ...body }, undefined, headers);
        onDesk(desk);
        const notice = overruled.length ? "Somebody else graded that item first. Their grade counts, and yours is recorded." : null;
        const [item, last] = [body.ask ? items[0] : now.current.item, notice ? null : (then.last ?? now.current.last)];
        return update({ item, last, notice, marks: [], correcting: false, busy: false, error: null });
      } catch (error) {
        update({ error, busy: isTransient(error), marks: [] });
        if (!isTransient(error)) return;
        await pause(WAIT_MS);
      }
    }
  }

  function give(scores) {
    const { item, last, correcting } = now.current;
    const graded = correcting ? last.item : item;
    send({ grades: [{ id: graded.id, scores, corrects: correcting }], ask: correcting && item ? 0 : 1 }, { last: { item: graded, scores } });
  }
  const shown = () => (now.current.busy ? null : now.current.correcting ? now.current.last.item : now.current.item);
  function mark(score) {
    if (!shown()) return;
    const marks = [...now.current.marks, score];
    if (marks.length < shown().replies.length) update({ marks });
    else give(marks);
  }
  const skip = () => shown() && !now.current.correcting && give(null);
  function back() {
    const { busy, marks, last, correcting } = now.current;
    if (!busy) update(marks.length ? { marks: [] } : { correcting: Boolean(last) && !correcting, notice: null });
  }

  useEffect(() => {
    send({ ask: 1 });
    const held = () => (now.current.item ? [now.current.item.id] : []);
    const renewing = setInterval(() => held().length && post(address, { grader, renew: held() }).catch(() => {}), RENEW_MS);
    // Only such a request outlives its page.
    const release = () => held().length && fetch(`v1/${address}`, { method: "POST", body: JSON.stringify({ grader, release: held() }), keepalive: true }).catch(() => {});
    addEventListener("pagehide", release);
    return () => {
      now.current.left = true;
      clearInterval(renewing);
      removeEventListener("pagehide", release);
      release();
    };
  }, []);
  const askAgain = () => !(now.current.busy || now.current.item || now.current.correcting) && send({ ask: 1 });
  return { ...state, mark, skip, back, askAgain };
}

const Text = ({ title, isNext, children }) =>
  html`<div class="side ${isNext ? "marking" : ""}"><h3>${title}</h3><pre tabindex="0">${children || html`<span class="muted">(empty)</span>`}</pre></div>`;

function Item({ item, marks, names }) {
  const isPair = item.replies.length > 1;
  const title = (place) => (isPair ? `${SIDES[place]}${place < marks.length ? `: ${names([marks[place]])}` : place === marks.length ? ": grade this one" : ""}` : "Reply");
  return html`<div class="stack item" data-item=${item.id} key=${item.id}>
    ${item.text && html`<${Text} title="Prompt">${item.text}<//>`}
    ${item.reference && html`<${Text} title="Reference">${item.reference}<//>`}
    <div class="sides">${item.replies.map((reply, place) => html`<${Text} title=${title(place)} isNext=${isPair && place === marks.length}>${reply}<//>`)}</div>
  </div>`;
}

function Desk({ id, grader, polled, onLeave }) {
  const [desk, setDesk] = useState(polled);
  useEffect(() => setDesk(polled), [polled]);
  const { item, last, marks, correcting, busy, error, notice, mark, skip, back, askAgain } = useGrading(id, grader, setDesk);
  const isFinished = desk.status === "finished";
  const shown = correcting ? last.item : item;
  useEffect(() => {
    const timer = isFinished ? undefined : setInterval(askAgain, WAIT_MS);
    return () => clearInterval(timer);
  }, [isFinished]);
  useLayoutEffect(() => {
    function onKey(event) {
      if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea")) return;
      const key = event.key.toLowerCase();
      const choice = desk.choices.find((one) => one.key === key);
      const action = choice ? () => mark(choice.score) : { s: skip, u: back, backspace: back }[key];
      if (!action) return;
      event.preventDefault();
      action();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  useEffect(() => scrollTo(0, 0), [shown?.id]);
  const names = (scores) => scores?.map((score) => desk.choices.find((one) => one.score === score).name).join(" and ") ?? "skipped";
  const key = (name, text, action, off) =>
    html`<button type="button" aria-keyshortcuts=${name} disabled=${off} onClick=${action}><kbd>${name}</kbd>${text}</button>`;
  const waiting = isFinished ? "Nothing is left to grade." : busy ? "Loading…" : "Others hold the items that are needed now. This page goes on if more are.";
  return html`<${Heading} title=${desk.view.title} lead=${plain(desk.view.headline)}>
      ${isFinished && html`<a class="button primary" href=${path`#/labels/${id}`}>See the answer</a>`}
      <button type="button" onClick=${onLeave}>Not ${grader}?</button>
    <//>
    <div class="desk" aria-busy=${busy}>
      <${Card} title=${correcting ? `Correct your last grade: ${names(last.scores)}` : "Item"}>
        <div class="contents">${shown ? html`<${Item} item=${shown} marks=${marks} names=${names} />` : html`<p class="state muted">${waiting}</p>`}</div>
        <div class="stack close keys">
          <div class="bar">
            ${desk.choices.map((one) => key(one.key, one.name, () => mark(one.score), !shown))}
            ${key("S", "Skip", skip, !shown || correcting)}
            ${key("U", marks.length ? "Start this item again" : correcting ? "Leave it as it is" : "Correct the last", back, !last && !marks.length)}
          </div>
          <p class="muted small" role="status">${notice ?? (last ? `Your last: ${names(last.scores)}.` : "")}</p>
          <${Problem} error=${error}>${error && isTransient(error) && "This page keeps trying, so leave it open."}<//>
        </div>
      <//>
      <div class="stack">
        <${Card} title="Rubric"><p class="rubric" tabindex="0">${desk.rubric}</p><//>
        <${Card} title="Progress" aside=${html`<${Badges} view=${desk.view} />`}>
          <${Figures} items=${desk.view.figures.map(({ label, value, note }) => [label, plain(value), plain(note)])} />
        <//>
      </div>
    </div>`;
}

function Who({ onName }) {
  const [values, bind] = useFields({ name: useContext(Access).name ?? "" });
  const submit = (event) => (event.preventDefault(), values.name.trim() && onName(values.name.trim()));
  return html`<${Heading} title="Grade replies" lead="Each grade records who gave it." />
    <form class="card" onSubmit=${submit}>
      <${Field} label="Your name" required maxlength="200" autocomplete="name" ...${bind("name")} />
      <div><button class="primary">Start</button></div>
    </form>`;
}

export function Grade({ name: id }) {
  // A tab keeps its own grader, and a new one starts with the browser's last.
  const [grader, setGrader] = useState(sessionStorage.getItem("grader") ?? localStorage.getItem("grader") ?? "");
  function choose(name) {
    for (const storage of [sessionStorage, localStorage]) storage.setItem("grader", name);
    setGrader(name);
  }
  const desk = useResource(path`labellings/${id}/desk`, () => LOOK_MS);
  const view = (polled) => (grader ? html`<${Desk} key=${grader} id=${id} grader=${grader} polled=${polled} onLeave=${() => choose("")} />` : html`<${Who} onName=${choose} />`);
  return html`<${Loaded} from=${desk} view=${view} />`;
}
