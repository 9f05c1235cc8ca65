// Follows one session through its event stream, and picks it up again after any break.

import { useEffect, useState } from "../vendor/htm-preact.js";
import { get, path } from "../api.js";

const MOST_POINTS = 1200;
const RECONNECT_MS = 1000;
const PAINT_MS = 100;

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

export function useLiveSession(id) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let stream, retry, paint;
    let events = [];
    let current = true;

    function showEvents() {
      const batch = events;
      [events, paint] = [[], undefined];
      const { result, status, conclusion } = batch.at(-1);
      setState(({ data }) => ({
        data: {
          session: { ...data.session, result, status, conclusion },
          points: extended(data.points, batch.map((event) => event.result)),
        },
      }));
    }

    function lost(error) {
      stream?.close();
      if (!current) return;
      const isFinal = error.status >= 400 && error.status < 500 && error.status !== 429;
      setState(({ data }) => (data && !isFinal ? { data, reconnecting: true } : { error }));
      if (!isFinal) retry = setTimeout(connect, RECONNECT_MS);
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
        if (session.status === "running") listen(session.revision);
      } catch (error) {
        lost(error);
      }
    }

    function listen(revision) {
      stream = new EventSource(path`v1/sessions/${id}/events?after=${revision}`);
      stream.onerror = () => lost({ status: 0 });
      stream.onmessage = (message) => {
        events.push(JSON.parse(message.data));
        if (events.at(-1).status === "finished") stream.close();
        paint ??= setTimeout(showEvents, PAINT_MS);
      };
    }

    // Browsers allow six connections to a host, so tabs in the background give theirs up.
    const revisit = () => (document.hidden ? stream?.close() : setRound((n) => n + 1));
    document.addEventListener("visibilitychange", revisit);
    connect();
    return () => {
      current = false;
      stream?.close();
      [retry, paint].forEach(clearTimeout);
      document.removeEventListener("visibilitychange", revisit);
    };
  }, [id, round]);
  return { ...state, reload: () => setRound((n) => n + 1) };
}
