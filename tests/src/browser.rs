//! Drives headless Chromium through its DevTools protocol on a pipe, to test the HTML reports.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A running Chromium with one tab.
pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    calls: u64,
    session: Value,
    _profile: TempDir,
}

impl Browser {
    /// Starts Chromium with a viewport of this width and height, and no network access.
    pub fn start(width: u32, height: u32) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --remote-debugging-pipe";
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(flags.split(' '))
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            // Chromium refuses to start as root unless its sandbox is off.
            .args(crate::sys::is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, replies, calls: 0, session: Value::Null, _profile: profile };
        let tab =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session = browser
            .call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}))["sessionId"]
            .take();
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", size);
        browser.call("Runtime.enable", json!({}));
        browser
    }

    /// Calls a DevTools method and returns its result. Panics on a protocol error, or if the page
    /// has thrown an exception since the last call.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            let mut reply: Value =
                serde_json::from_slice(bytes.strip_suffix(b"\0").expect("Chromium has ended"))
                    .unwrap();
            let is_error = reply["method"] == "Runtime.exceptionThrown"
                || !reply["error"].is_null()
                || !reply["result"]["exceptionDetails"].is_null();
            assert!(!is_error, "{reply}");
            if reply["id"] == self.calls {
                return reply["result"].take();
            }
        }
    }

    /// Opens an HTML file and waits until it has loaded. `fragment` is empty, or starts with `#`.
    pub fn open(&mut self, page: &Path, fragment: &str) {
        self.call("Page.navigate", json!({"url": format!("file://{}{fragment}", page.display())}));
        crate::wait_until(|| {
            self.eval("location.protocol + document.readyState") == "file:complete"
        });
    }

    /// Evaluates JavaScript in the page and returns the value. A promise is awaited.
    pub fn eval(&mut self, expression: &str) -> Value {
        let call = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", call)["result"]["value"].take()
    }

    /// Returns the visible text of the first element that matches `selector`, after giving pending
    /// events time to run.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.eval(&format!("new Promise((go) => setTimeout(go, 50)).then(() => document.querySelector({selector:?}).innerText)"));
        text.as_str().unwrap().to_owned()
    }

    pub fn click(&mut self, selector: &str) {
        self.eval(&format!("document.querySelector({selector:?}).click()"));
    }

    /// Touches the first element that matches `selector`. `share` is the horizontal position, from
    /// 0 at the element's left edge to 1 at its right edge.
    pub fn tap(&mut self, selector: &str, share: f64) {
        let point = self.eval(&format!(
            "{{ const it = document.querySelector({selector:?}); it.scrollIntoView({{ block: 'center' }});
                const box = it.getBoundingClientRect(); ({{ x: box.x + {share} * box.width, y: box.y + box.height / 2 }}) }}"
        ));
        self.call(
            "Input.dispatchTouchEvent",
            json!({"type": "touchStart", "touchPoints": [point]}),
        );
        self.call("Input.dispatchTouchEvent", json!({"type": "touchEnd", "touchPoints": []}));
    }

    /// Presses and releases a key: `Tab`, `Enter`, an arrow such as `ArrowLeft`, or a character.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ if key.starts_with("Arrow") => (0, ""),
            _ => (0, key),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
    }

    /// Puts `text` in the page's search box, and returns the milliseconds until the matches are
    /// laid out.
    pub fn search(&mut self, text: &str) -> f64 {
        let script = format!(
            "{{ const box = document.querySelector('input'), start = performance.now(); box.value = {text:?};
                box.dispatchEvent(new Event('input')); document.body.offsetHeight; performance.now() - start }}"
        );
        self.eval(&script).as_f64().unwrap()
    }
}

impl Drop for Browser {
    /// `wait` closes Chromium's input pipe, which makes it and its helper processes exit.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
