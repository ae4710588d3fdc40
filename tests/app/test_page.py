"""Test the demo's page in Chromium."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from browser import CHROMIUM_PATH, launch_chromium, write_camera_video
from PIL import Image
from synthetic_images import ASTRONAUT, compose_scene, compute_iou, make_two_face_frames, write_video

pytestmark = pytest.mark.xdist_group("demo")

TIMEOUT_MS = 90_000
MIN_OVERLAY_IOU = 0.75
FRAME_WIDTH = 640
FACE_FRAME = compose_scene((FRAME_WIDTH, 480), [(0, 40, 120, 240)])
EMPTY_FRAME = compose_scene((FRAME_WIDTH, 480), [])
# Returns the bounds of the drawn box and its label in frame coordinates, or null if the overlay is empty.
# The horizontal bounds are those of the box's bottom edge, because the label can be wider than the box.
GET_OVERLAY_BOUNDS_JS = """() => {
  const canvas = document.querySelector('.fer-overlay');
  const {width, height} = canvas;
  const {data} = canvas.getContext('2d').getImageData(0, 0, width, height);
  const isDrawn = (x, y) => data[4 * (y * width + x) + 3] > 0;
  let [x1, y1, x2, y2] = [width, height, -1, -1];
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      if (isDrawn(x, y)) [y1, y2] = [Math.min(y1, y), y];
    }
  }
  if (y2 < 0) return null;
  for (let x = 0; x < width; x++) {
    if (isDrawn(x, y2 - 1) || isDrawn(x, y2 - 2)) [x1, x2] = [Math.min(x1, x), x];
  }
  return [x1, y1, x2, y2].map((value) => value * 640 / width);
}"""
HAS_LABEL_JS = "(label) => document.querySelector('.fer-webcam .fer-label')?.textContent === label"
WAIT_FOR_RESULT_JS = "new Promise((resolve) => document.addEventListener('fer-result', () => resolve()))"


@pytest.fixture(scope="module")
def playwright():
    if CHROMIUM_PATH is None:
        pytest.skip("requires Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as instance:
        yield instance


@pytest.fixture(scope="module")
def camera_video(tmp_path_factory):
    """Two seconds with a face, then one second without."""
    path = tmp_path_factory.mktemp("camera") / "camera.y4m"
    return write_camera_video(path, [FACE_FRAME] * 20 + [EMPTY_FRAME] * 10, fps=10)


@pytest.fixture(scope="module")
def browser(playwright, camera_video):
    with launch_chromium(playwright, camera_video) as instance:
        yield instance


@contextmanager
def open_page(browser, url, tab, model="ferplus"):
    """Yield a page, and assert on exit that it made no request to another host and raised no JavaScript error."""
    request_urls, errors = [], []
    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on("request", lambda request: request_urls.append(request.url))
        context.on("weberror", lambda error: errors.append(error.error))
        page = context.new_page()
        page.goto(url)
        page.get_by_label("Model").click()
        page.get_by_role("option", name=model).click()
        page.get_by_role("tab", name=tab).click()
        yield page
    assert [request_url for request_url in request_urls if not request_url.startswith((url, "data:", "blob:"))] == []
    assert errors == []


def start_camera(page):
    page.get_by_role("button", name="Start the camera").click()


def list_files(directory):
    return {path for path in directory.rglob("*") if path.is_file()}


class TestWebcamTab:
    @pytest.fixture(scope="class")
    @classmethod
    def initial_files(cls, server):
        return list_files(server.temporary_directory)

    @pytest.fixture(scope="class")
    @classmethod
    def page(cls, browser, server, initial_files):
        with open_page(browser, server.url, "Webcam") as page:
            start_camera(page)
            yield page

    def test_header_shows_disclaimer(self, page):
        assert page.get_by_text("does not measure what a person feels").is_visible()

    def test_overlay_box_is_mirrored_by_default(self, page, recognizer):
        x1, y1, x2, y2 = recognizer.predict(FACE_FRAME)[0].box
        label_height = 22
        expected_bounds = FRAME_WIDTH - x2, y1 - label_height, FRAME_WIDTH - x1, y2
        bounds = page.wait_for_function(GET_OVERLAY_BOUNDS_JS).json_value()
        assert compute_iou(bounds, expected_bounds) > MIN_OVERLAY_IOU

    def test_overlay_is_cleared_when_face_disappears(self, page):
        page.wait_for_function(GET_OVERLAY_BOUNDS_JS)
        page.wait_for_function(f"() => ({GET_OVERLAY_BOUNDS_JS})() === null")
        page.get_by_text("No face was detected").wait_for()

    def test_controls_show_frame_rate(self, page):
        page.get_by_text("FPS").wait_for()

    def test_overlay_box_matches_face_when_unmirrored_and_resized(self, page, recognizer, request):
        original_size = page.viewport_size
        request.addfinalizer(lambda: page.set_viewport_size(original_size))
        request.addfinalizer(page.get_by_label("Mirror").check)
        page.get_by_label("Mirror").uncheck()
        page.set_viewport_size({"width": 420, "height": 800})
        page.wait_for_function("document.querySelector('.fer-overlay').width < 420")

        x1, y1, x2, y2 = recognizer.predict(FACE_FRAME)[0].box
        label_height = 38  # constant on screen, so larger in frame coordinates on a narrow page
        bounds = page.wait_for_function(GET_OVERLAY_BOUNDS_JS).json_value()
        assert compute_iou(bounds, (x1, y1 - label_height, x2, y2)) > MIN_OVERLAY_IOU

    def test_server_writes_no_frames_to_disk(self, page, server, initial_files):
        page.evaluate(WAIT_FOR_RESULT_JS)
        assert list_files(server.temporary_directory) == initial_files


class TestConcurrentWebcamTabs:
    @pytest.fixture(scope="class")
    @classmethod
    def pages_by_label(cls, browser, server):
        with (
            open_page(browser, server.url, "Webcam") as default_page,
            open_page(browser, server.url, "Webcam", "custom.onnx") as custom_page,
        ):
            start_camera(default_page)
            start_camera(custom_page)
            yield {"happy": default_page, server.markup_class_name: custom_page}

    def test_pages_receive_results_from_their_own_models(self, pages_by_label):
        for _ in range(2):
            for expected_label, page in pages_by_label.items():
                page.wait_for_function(HAS_LABEL_JS, arg=expected_label)
                page.evaluate(WAIT_FOR_RESULT_JS)

    def test_track_card_escapes_class_names(self, pages_by_label, server):
        page = pages_by_label[server.markup_class_name]
        page.wait_for_function(HAS_LABEL_JS, arg=server.markup_class_name)
        assert page.title() == "fer-kernels"


def test_webcam_tab_explains_denied_camera_permission(playwright, camera_video, server):
    with launch_chromium(playwright, camera_video, allow_camera=False) as browser:
        page = browser.new_page()
        page.goto(server.url)
        start_camera(page)
        assert "Allow it" in page.get_by_text("Camera access is blocked").text_content()


class TestPhotoTab:
    @pytest.fixture(scope="class")
    @classmethod
    def shared_page(cls, browser, server):
        with open_page(browser, server.url, "Photo", "custom.onnx") as page:
            yield page

    @pytest.fixture
    def page(self, shared_page):
        """The shared page, which is reset after each test."""
        yield shared_page
        shared_page.locator("#photo").get_by_label("Remove Image").click()
        shared_page.get_by_label("Show occlusion maps").uncheck()
        shared_page.locator("#photo-faces").get_by_text("Upload, paste or take a photo").wait_for()

    @staticmethod
    def upload_and_wait_for_text(page, path, expected_text):
        page.locator("#photo input[type=file]").first.set_input_files(path)
        page.locator("#photo-faces").get_by_text(expected_text).first.wait_for()

    def test_upload_reports_image_without_face(self, page):
        Image.new("RGB", (99, 99)).save("blank.png")
        self.upload_and_wait_for_text(page, "blank.png", "No face was detected")

    def test_upload_reports_invalid_image(self, page):
        Path("invalid.jpg").write_text("not an image")
        self.upload_and_wait_for_text(page, "invalid.jpg", "Cannot process this file")

    def test_face_card_escapes_class_names(self, page, server):
        ASTRONAUT.save("face.png")
        self.upload_and_wait_for_text(page, "face.png", server.markup_class_name)
        assert page.title() == "fer-kernels"

    def test_occlusion_checkbox_replaces_thumbnail(self, page, server):
        ASTRONAUT.save("face.png")
        self.upload_and_wait_for_text(page, "face.png", server.markup_class_name)
        original_uri = page.locator("#photo-faces img").get_attribute("src")
        page.get_by_label("Show occlusion maps").check()
        page.get_by_text("Masking the red regions").wait_for()
        assert page.locator("#photo-faces img").get_attribute("src") != original_uri

    def test_example_button_shows_annotated_sample_photo(self, page):
        page.get_by_role("button", name="Use the example").click()
        page.wait_for_function("document.querySelector('#photo-result img')?.naturalHeight === 600")


def test_video_tab_rejects_oversized_upload(browser, server):
    Path("large.mp4").write_bytes(bytes(3_000_000))
    with open_page(browser, server.url, "Video") as page:
        page.locator("#video input[type=file]").set_input_files("large.mp4")
        page.get_by_text("maximum allowed size of 2.0").first.wait_for()


class TestVideoTab:
    @pytest.fixture(scope="class")
    @classmethod
    def video_path(cls, tmp_path_factory):
        return write_video(tmp_path_factory.mktemp("video") / "clip.mp4", make_two_face_frames())

    @pytest.fixture(scope="class")
    @classmethod
    def page(cls, browser, server, video_path):
        with open_page(browser, server.url, "Video") as page:
            page.locator("#video input[type=file]").set_input_files(video_path)
            page.locator(".fer-plot").first.wait_for()
            yield page

    def test_csv_download_equals_predict_output(self, page, video_path, run_cli):
        with page.expect_download() as download:
            page.get_by_text("Download CSV").click()
        video_path.copy("clip.mp4")
        run_cli("predict", "clip.mp4", "-o", "expected.csv")
        assert download.value.path().read_bytes() == Path("expected.csv").read_bytes()

    def test_results_have_one_plot_per_track(self, page):
        assert page.locator(".fer-plot").count() == 2

    def test_annotated_video_plays(self, page):
        page.locator("#video-result video").evaluate("(video) => { video.muted = true; return video.play(); }")
        page.wait_for_function("document.querySelector('#video-result video').currentTime > 0.5")
