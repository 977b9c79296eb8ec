// The entry point.
import { h, render } from "preact";
import { App } from "./components/App.js";
import { applyStoredTheme } from "./lib/theme.js";

applyStoredTheme();
render(h(App, null), document.body.appendChild(document.createElement("div")));
