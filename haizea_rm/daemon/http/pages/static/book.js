// Booking: dragging across the calendar, and asking whether a request fits while it is typed.

const PAUSE = 350; // milliseconds without a key, after which the request is checked
const CLICK = 5; // pixels; a shorter drag is a click
const HOUR = 3600;

const dialog = document.getElementById("booking-dialog");

async function fetchPart(id, address, options) {
  const text = await (await fetch(address, options)).text();
  return new DOMParser().parseFromString(text, "text/html").getElementById(id);
}

function checkAsTyped(form) {
  const verdict = form.querySelector("#verdict");
  let timer, asking;

  async function check() {
    const body = new URLSearchParams(new FormData(form));
    body.set("action", "check");
    const { signal } = (asking = new AbortController());
    const answer = await fetchPart("verdict", "/book", { method: "POST", body, signal }).catch(() => null);
    if (signal.aborted) return;
    verdict.innerHTML = answer?.innerHTML ?? "It could not be checked. Reload the page, and try again.";
    verdict.ariaBusy = "false";
  }

  function checkIn(delay) {
    clearTimeout(timer);
    asking?.abort();
    verdict.ariaBusy = "true";
    for (const alternative of verdict.querySelectorAll("button")) alternative.disabled = true;
    timer = setTimeout(check, delay);
  }

  form.addEventListener("input", () => checkIn(PAUSE));
  form.querySelector("[value=check]").hidden = true;
  if (!verdict.firstElementChild) checkIn(0);
}

async function openForm(query) {
  const address = `/book?${new URLSearchParams(query)}`;
  const form = await fetchPart("booking", address).catch(() => null);
  if (!form) return location.assign(address);
  document.getElementById("booking-place").replaceChildren(form);
  checkAsTyped(form);
  dialog.showModal();
  form.elements.name.focus();
}

function spanWording(timeZone) {
  try {
    const clock = new Intl.DateTimeFormat("en-GB", {
      timeZone, weekday: "short", day: "numeric", hour: "2-digit", minute: "2-digit",
    });
    return (since, until) => clock.formatRange(since * 1000, until * 1000);
  } catch {
    return (since, until) => `${(until - since) / HOUR} h`; // the browser does not know the site's zone
  }
}

function drag(down, track) {
  const rows = track.closest(".rows");
  const [begin, end, snap, now] = ["begin", "end", "snap", "now"].map((key) => Number(rows.dataset[key]));
  const inWords = spanWording(rows.dataset.zone);
  const box = track.getBoundingClientRect();
  const corner = rows.getBoundingClientRect();
  const timeAt = (event, round) => {
    const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
    return Math.min(begin + round((share * (end - begin)) / snap) * snap, end);
  };
  const spanTo = (event) => {
    if (Math.abs(event.clientX - down.clientX) < CLICK) {
      const since = timeAt(down, Math.floor);
      return [since, since + Math.max(snap, HOUR)];
    }
    const [since, until] = [timeAt(down, Math.round), timeAt(event, Math.round)].sort((a, b) => a - b);
    return [since, Math.max(until, since + snap)];
  };

  const selection = document.createElement("div");
  const label = selection.appendChild(document.createElement("span"));
  label.style.top = `${Math.max(down.clientY - corner.top - 32, 0)}px`;
  const draw = (event) => {
    const [since, until] = spanTo(event);
    const scale = box.width / (end - begin);
    selection.className = since > (begin + end) / 2 ? "selection late" : "selection";
    selection.style.left = `${box.left - corner.left + (since - begin) * scale}px`;
    selection.style.width = `${(Math.min(until, end) - since) * scale}px`;
    label.textContent = until <= now ? "This time has passed" : inWords(since, until);
  };
  draw(down);
  rows.append(selection);

  const dragging = new AbortController();
  const on = (type, listener) => addEventListener(type, listener, { signal: dragging.signal });
  const stop = () => {
    dragging.abort();
    selection.remove();
  };
  on("pointermove", draw);
  on("pointercancel", stop); // a finger has begun to scroll
  on("keydown", (event) => event.key === "Escape" && stop());
  on("pointerup", (event) => {
    stop();
    const [since, until] = spanTo(event);
    if (until > now) openForm({ since, until, ...wantedTags() });
  });
}

function wantedTags() {
  return { tags: new URLSearchParams(location.search).get("tag") ?? "" };
}

if (dialog) {
  document.addEventListener("pointerdown", (event) => {
    const track = event.target.closest(".track");
    if (track && event.button === 0 && event.isPrimary && !event.target.closest("a")) drag(event, track);
  });
  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-book]") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openForm(wantedTags());
  });
} else if (document.getElementById("booking")) {
  checkAsTyped(document.getElementById("booking"));
}
