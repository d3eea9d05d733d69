const { log, notice, controls, complain, hold, ask } = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((element) => [element.id, element]),
);
const thread = crypto.randomUUID();
let lastRun;

// Text goes in through textContent and append alone, so it is never read as HTML.
function bubble(className, textContent = "") {
  return log.appendChild(Object.assign(document.createElement("p"), { className, textContent }));
}

async function post(path, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (response.status === 409) throw new Error((await response.json()).detail);
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

function onSubmit(form, work) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(form));
    form.reset();
    notice.textContent = "";
    controls.disabled = complain.hidden = true;
    try {
      await work(fields);
    } catch (error) {
      notice.textContent = `That did not work: ${error.message}`;
    }
    controls.disabled = false;
    ask.elements.text.focus();
  });
}

onSubmit(ask, async ({ text }) => {
  bubble("question", text);
  const replies = new Map();
  const stream = hold.checked ? "hold" : "live";
  for await (const event of events(await post("ask", { thread, text, stream }))) {
    if (event.type === "token") {
      if (!replies.has(event.id)) replies.set(event.id, bubble("reply"));
      replies.get(event.id).append(event.text);
    } else if (event.type === "withdrawn") {
      // If no re-run passes, the first reply is sent again under the same id.
      replies.get(event.id)?.remove();
      replies.delete(event.id);
      notice.textContent = "A reply failed its check, and was withdrawn.";
    } else {
      lastRun = event.run_id;
      complain.hidden = false;
    }
  }
});

onSubmit(complain, async ({ reason }) => {
  const response = await post("thumbs-down", { run_id: lastRun, reason });
  log.lastChild.textContent = (await response.json()).text;
  notice.textContent = "Answered again, with your reason.";
});
