// Follows a session or a study through one event stream, and picks it up again after any break.

import { useEffect, useState } from "../vendor/htm-preact.js";
import { get, path } from "../api.js";
import { useResource } from "../hooks.js";

const MOST_POINTS = 1200;
const RECONNECT_MS = 1000;
const LEAST_LEAP = 16;
const PAINT_MS = 100;
/** How often a running suite or race is read. */
export const STUDY_MS = 700;
const [SOONEST_MS, LATEST_MS] = [500, 5000];

function extended(points, results) {
  const all = [...points, ...results].filter(
    (result, place, list) => result.labels > 0 && result.labels !== list[place + 1]?.labels,
  );
  if (all.length <= MOST_POINTS) return all;
  // Keeps the first and the last, and about one point for each pixel or two between them.
  const stretch = all.at(-1).labels / (MOST_POINTS / 2);
  const slot = (place) => Math.floor(all[place].labels / stretch);
  return all.filter((_, place) => place === 0 || place === all.length - 1 || slot(place) !== slot(place - 1));
}

/** Browsers allow six connections to a host, so tabs in the background give theirs up. */
function useIsVisible() {
  const [isVisible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const notice = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", notice);
    return () => document.removeEventListener("visibilitychange", notice);
  }, []);
  return isVisible;
}

export function useLiveSession(id) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const isVisible = useIsVisible();
  useEffect(() => {
    let stream, later, paint;
    let events = [];
    let current = true;

    function showEvents() {
      // Only the last event of each of the server's batches has a view, and that has no tables.
      const batch = events.splice(0, events.findLastIndex((event) => event.view) + 1);
      paint = undefined;
      const { result, status, view, revision } = batch.at(-1);
      setState(({ data, ...rest }) => ({
        ...rest,
        data: data && {
          session: { ...data.session, result, status, view: { ...view, tables: data.session.view.tables }, revision },
          points: extended(data.points, batch.map((event) => event.result)),
        },
      }));
    }

    function lost(error) {
      stream?.close();
      if (!current) return;
      const isFinal = error.status >= 400 && error.status < 500 && error.status !== 429;
      setState(({ data }) => (data && !isFinal ? { data, reconnecting: true } : { error }));
      if (!isFinal) later = setTimeout(connect, RECONNECT_MS);
    }

    async function connect() {
      try {
        // The session is read first, so that the stream from its revision leaves no gap.
        const session = await get(path`sessions/${id}`);
        const { items } = await get(path`sessions/${id}/trajectory`);
        if (!current) return;
        clearTimeout(paint);
        [events, paint] = [[], undefined];
        const earlier = items.filter((result) => result.labels < session.result.labels);
        setState({ data: { session, points: extended(earlier, [session.result]) } });
        if (!isVisible) return;
        if (session.status === "running") listen(session.revision, session.result.labels);
        else watch(session.revision);
      } catch (error) {
        lost(error);
      }
    }

    function listen(revision, labels) {
      stream = new EventSource(path`v1/sessions/${id}/events?after=${revision}`);
      stream.onerror = () => lost({ status: 0 });
      stream.onmessage = (message) => {
        const event = JSON.parse(message.data);
        // A whole wave comes as one event, which would leave most of the chart without points.
        const isALeap = event.result.labels > 2 * labels + LEAST_LEAP;
        labels = event.result.labels;
        if (event.status !== "running" || isALeap) {
          stream.close();
          return connect();
        }
        events.push(event);
        if (event.view) paint ??= setTimeout(showEvents, PAINT_MS);
      };
    }

    /** A stream ends at the finish. Late scores, joining the history and an extension all come after it. */
    function watch(revision, wait = SOONEST_MS) {
      const compare = (now) => current && (now.revision === revision ? watch(revision, Math.min(1.3 * wait, LATEST_MS)) : connect());
      later = setTimeout(() => get(path`sessions/${id}`).then(compare, lost), wait);
    }

    connect();
    return () => {
      current = false;
      stream?.close();
      [later, paint].forEach(clearTimeout);
    };
  }, [id, round, isVisible]);
  return { ...state, reload: () => setRound((n) => n + 1) };
}

/**
 * The study itself is read again and again, since only that counts the scores of the present round.
 * Its stream gives the results of all the rounds so far. No member gets a stream of its own.
 */
export function useLiveStudy(id) {
  const study = useResource(path`studies/${id}`, ({ status }) => (status === "running" ? STUDY_MS : LATEST_MS));
  const [rounds, setRounds] = useState([]);
  const [attempt, setAttempt] = useState(0);
  const isVisible = useIsVisible();
  const { status, finished_at: finish } = study.data ?? {};
  useEffect(() => {
    if (!status || !isVisible) return;
    let retry;
    const stream = new EventSource(path`v1/studies/${id}/events?after=${rounds.at(-1)?.revision ?? -1}`);
    stream.onmessage = (message) => {
      const event = JSON.parse(message.data);
      setRounds((known) => (known.at(-1)?.revision >= event.revision ? known : [...known, event]));
    };
    stream.onerror = () => {
      stream.close();
      if (status === "running") retry = setTimeout(() => setAttempt((n) => n + 1), RECONNECT_MS);
    };
    return () => {
      stream.close();
      clearTimeout(retry);
    };
  }, [id, status, finish, isVisible, attempt]);
  return { ...study, rounds };
}
