// The webcam tab. Gradio runs this script with `element` set to the root element of webcam.html.
// The video plays in the browser. At most one request is in flight, so a slow server causes dropped frames, not a queue.

const CAMERA_CONSTRAINTS = { video: { width: { ideal: 640 }, height: { ideal: 480 }, facingMode: "user" } };
const MAX_FRAME_SIZE = 640; // pixels, on the longer side of an uploaded frame
const JPEG_QUALITY = 0.85;
const FRAME_TIMEOUT_MS = 250; // a hidden video element gets no frame callbacks
const REQUEST_TIMEOUT_MS = 10000;
const RETRY_DELAY_MS = 500;
const FPS_WINDOW_MS = 2000;

const TRACK_TIMEOUT_MS = 700; // a card is removed when its face has not been detected for this long
const CARD_UPDATE_INTERVAL_MS = 100; // percentages that change more often are unreadable
const LABEL_HYSTERESIS = 0.08; // the label changes when another class's probability is higher by this margin
const TIMELINE_DURATION_MS = 10000;
const TIMELINE_SAMPLE_DURATION_MS = 300;
const TIMELINE_WIDTH = 300; // canvas pixels

// Overlay dimensions, in CSS pixels.
const LABEL_HEIGHT = 24;
const LABEL_FONT_SIZE = 14;
const BOX_LINE_WIDTH = 3;
const UNCERTAIN_DASH_PATTERN = [8, 6];

const START_PROMPT = "Start the camera to see each face's expression.";
const NO_FACE_MESSAGE = "No face was detected. Face the camera in good light.";
const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "Camera access is blocked. Allow it for this page in the browser's address bar, then try again.",
  NotFoundError: "No camera was found. Connect one, then try again.",
  NotReadableError: "Another program is using the camera. Close that program, then try again.",
};

const viewport = element.querySelector(".fer-viewport");
const video = element.querySelector("video");
const overlay = element.querySelector(".fer-overlay");
const toggleButton = element.querySelector(".fer-toggle");
const mirrorCheckbox = element.querySelector(".fer-mirror");
const fpsLabel = element.querySelector(".fer-fps");
const statusMessage = element.querySelector(".fer-message");
const cardContainer = element.querySelector(".fer-cards");
const captureCanvas = document.createElement("canvas");

const tracksById = new Map();
let visibleTracks = []; // the tracks in the latest response
let activeStream = null; // the camera's MediaStream, or null while the camera is off

function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

function appendElement(parent, tagName, className = "", textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tagName), { className, textContent }));
}

// Assigning a canvas's size reallocates it, even if the size is unchanged.
function resizeCanvas(canvas, width, height) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

function setStatus(text) {
  if (statusMessage.textContent !== text) statusMessage.textContent = text;
  statusMessage.hidden = !text;
}

// Track cards

function createTrack(id, classes) {
  const card = appendElement(cardContainer, "div", "fer-card");
  const title = appendElement(card, "p", "fer-title");
  appendElement(title, "span", "fer-id", `#${id}`);
  const label = appendElement(title, "span", "fer-label");
  const uncertainBadge = appendElement(title, "span", "fer-uncertain", "uncertain");
  const bars = classes.map(({ name, color }) => {
    const row = appendElement(card, "div", "fer-bar");
    appendElement(row, "span", "", name);
    const fill = appendElement(appendElement(row, "i"), "b");
    fill.style.background = color;
    return { name, fill, valueLabel: appendElement(row, "span") };
  });
  const timeline = appendElement(card, "canvas", "fer-timeline");
  resizeCanvas(timeline, TIMELINE_WIDTH, 1);
  const axis = appendElement(card, "p", "fer-axis");
  appendElement(axis, "span", "", `${TIMELINE_DURATION_MS / 1000} s ago`);
  appendElement(axis, "span", "", "now");
  return { id, card, label, uncertainBadge, bars, timeline, history: [], expression: null, lastRenderTime: 0 };
}

function updateTrack(track, face, classes, now) {
  if (track.expression === null || face.confidence - face.probabilities[track.expression] > LABEL_HYSTERESIS) {
    track.expression = face.expression;
  }
  track.face = face;
  track.lastSeenTime = now;
  track.color = classes.find(({ name }) => name === track.expression).color;
  track.history = track.history.filter(({ time }) => now - time < TIMELINE_DURATION_MS);
  track.history.push({ time: now, color: track.color });
  if (now - track.lastRenderTime >= CARD_UPDATE_INTERVAL_MS) {
    track.lastRenderTime = now;
    renderCard(track);
    drawTimeline(track, now);
  }
}

function renderCard(track) {
  track.label.textContent = track.expression;
  track.uncertainBadge.hidden = !track.face.uncertain;
  for (const { name, fill, valueLabel } of track.bars) {
    const percentage = `${Math.round(100 * track.face.probabilities[name])}%`;
    fill.style.width = percentage;
    valueLabel.textContent = percentage;
  }
}

function drawTimeline(track, now) {
  const context = track.timeline.getContext("2d");
  const timeToX = (time) => Math.floor(TIMELINE_WIDTH * (1 - (now - time) / TIMELINE_DURATION_MS));
  context.clearRect(0, 0, TIMELINE_WIDTH, 1);
  for (const { time, color } of track.history) {
    context.fillStyle = color;
    context.fillRect(timeToX(time), 0, timeToX(time + TIMELINE_SAMPLE_DURATION_MS) - timeToX(time), 1);
  }
}

function removeTracks(predicate = () => true) {
  for (const track of [...tracksById.values()].filter(predicate)) {
    track.card.remove();
    tracksById.delete(track.id);
  }
}

// Overlay

function drawOverlay() {
  const pixelRatio = window.devicePixelRatio;
  const width = Math.round(overlay.clientWidth * pixelRatio);
  const height = Math.round(overlay.clientHeight * pixelRatio);
  resizeCanvas(overlay, width, height);
  const context = overlay.getContext("2d");
  context.clearRect(0, 0, width, height);
  context.font = `600 ${LABEL_FONT_SIZE * pixelRatio}px system-ui, sans-serif`;
  context.textBaseline = "middle";
  context.lineWidth = BOX_LINE_WIDTH * pixelRatio;

  // Map frame coordinates to the overlay, matching the video's `object-fit: contain`.
  const scale = Math.min(width / captureCanvas.width, height / captureCanvas.height);
  const offsetX = (width - scale * captureCanvas.width) / 2;
  const offsetY = (height - scale * captureCanvas.height) / 2;
  for (const track of visibleTracks) {
    const [x1, y1, x2, y2] = track.face.box;
    const left = offsetX + scale * (mirrorCheckbox.checked ? captureCanvas.width - x2 : x1);
    const top = offsetY + scale * y1;
    context.strokeStyle = track.color;
    context.setLineDash(track.face.uncertain ? UNCERTAIN_DASH_PATTERN.map((length) => length * pixelRatio) : []);
    context.strokeRect(left, top, scale * (x2 - x1), scale * (y2 - y1));
    drawLabel(context, track, left, top);
  }
}

// Draw the label above the box's top-left corner, clamped to the canvas.
function drawLabel(context, track, boxLeft, boxTop) {
  const text = `#${track.id} ${track.expression}${track.face.uncertain ? "?" : ""}`;
  const height = LABEL_HEIGHT * window.devicePixelRatio;
  const padding = height / 4;
  const width = context.measureText(text).width + 2 * padding;
  const left = Math.max(0, Math.min(boxLeft - context.lineWidth / 2, overlay.width - width));
  const top = Math.max(0, boxTop - height);
  context.fillStyle = track.color;
  context.fillRect(left, top, width, height);
  context.fillStyle = "black";
  context.fillText(text, left + padding, top + height / 2);
}

function showFaces(faces, classes) {
  const now = performance.now();
  visibleTracks = faces.map((face) => {
    if (!tracksById.has(face.track)) tracksById.set(face.track, createTrack(face.track, classes));
    const track = tracksById.get(face.track);
    updateTrack(track, face, classes, now);
    return track;
  });
  removeTracks((track) => now - track.lastSeenTime > TRACK_TIMEOUT_MS);
  setStatus(tracksById.size ? "" : NO_FACE_MESSAGE);
  drawOverlay();
}

function clearFaces(statusText) {
  visibleTracks = [];
  removeTracks();
  setStatus(statusText);
  drawOverlay();
}

// Capture loop

// Return the current video frame as JPEG bytes.
function captureFrame() {
  const scale = Math.min(1, MAX_FRAME_SIZE / Math.max(video.videoWidth, video.videoHeight));
  const width = Math.round(video.videoWidth * scale);
  const height = Math.round(video.videoHeight * scale);
  resizeCanvas(captureCanvas, width, height);
  captureCanvas.getContext("2d", { willReadFrequently: true }).drawImage(video, 0, 0, width, height);
  // toBlob() encodes during idle time, which is rare while a video is playing. toDataURL() is synchronous.
  const binaryString = atob(captureCanvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1]);
  const bytes = new Uint8Array(binaryString.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binaryString.charCodeAt(index);
  return bytes;
}

async function postFrame(sessionId, modelName, body) {
  const query = new URLSearchParams({ session_id: sessionId, model: modelName });
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  const response = await fetch(`frame?${query}`, { method: "POST", body, signal });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

function waitForNextFrame() {
  return Promise.race([new Promise((resolve) => video.requestVideoFrameCallback(resolve)), sleep(FRAME_TIMEOUT_MS)]);
}

function showFps(resultTimes) {
  if (resultTimes.length < 2) return;
  const elapsedSeconds = (resultTimes.at(-1) - resultTimes[0]) / 1000;
  fpsLabel.textContent = `${Math.round((resultTimes.length - 1) / elapsedSeconds)} FPS`;
}

// Send frames to the server until `stream` is no longer the active stream.
async function runCaptureLoop(stream) {
  const sessionId = crypto.randomUUID();
  let modelName = null;
  let resultTimes = [];
  let nextFrame = Promise.resolve();
  while (true) {
    await nextFrame;
    if (activeStream !== stream) return;
    // Start waiting before the request, so that a frame that arrives during it is sent immediately afterward.
    nextFrame = waitForNextFrame();
    const isVisible = element.offsetParent && !document.hidden;
    if (!isVisible || !video.videoWidth) continue;

    const selectedModelName = document.body.dataset.ferModel ?? "";
    if (selectedModelName !== modelName) removeTracks();
    modelName = selectedModelName;
    const captureTime = performance.now();
    try {
      const { faces, classes } = await postFrame(sessionId, modelName, captureFrame());
      if (activeStream !== stream) return;
      showFaces(faces, classes);
    } catch (error) {
      if (activeStream === stream) clearFaces(`The request failed (${error.message}). Retrying.`);
      await sleep(RETRY_DELAY_MS);
      continue;
    }

    const now = performance.now();
    resultTimes = [...resultTimes.filter((time) => now - time < FPS_WINDOW_MS), now];
    showFps(resultTimes);
    // The browser tests and benchmarks/webcam.py listen for this event.
    element.dispatchEvent(new CustomEvent("fer-result", { bubbles: true, detail: { latencyMs: now - captureTime } }));
  }
}

// Controls

function stopCamera(statusText = START_PROMPT) {
  activeStream?.getTracks().forEach((mediaTrack) => mediaTrack.stop());
  activeStream = null;
  video.srcObject = null;
  viewport.classList.remove("fer-active");
  toggleButton.textContent = "Start the camera";
  fpsLabel.textContent = "";
  clearFaces(statusText);
}

async function startCamera() {
  if (!navigator.mediaDevices) {
    stopCamera("Browsers allow camera access only on localhost or over HTTPS.");
    return;
  }
  toggleButton.disabled = true;
  try {
    activeStream = await navigator.mediaDevices.getUserMedia(CAMERA_CONSTRAINTS);
    activeStream.getVideoTracks()[0].onended = () => stopCamera("The camera was disconnected.");
    video.srcObject = activeStream;
    await video.play();
    viewport.classList.add("fer-active");
    toggleButton.textContent = "Stop the camera";
    runCaptureLoop(activeStream);
  } catch (error) {
    stopCamera(CAMERA_ERROR_MESSAGES[error.name] ?? `Cannot open the camera (${error.message}).`);
  }
  toggleButton.disabled = false;
}

toggleButton.onclick = () => {
  if (activeStream) {
    stopCamera();
  } else {
    startCamera();
  }
};
mirrorCheckbox.onchange = () => {
  viewport.classList.toggle("fer-mirrored", mirrorCheckbox.checked);
  drawOverlay();
};
new ResizeObserver(drawOverlay).observe(viewport);
