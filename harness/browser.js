import { chromium } from "playwright-core";
import { findProgram } from "./programs.js";

export const CHROMIUM = findProgram("chromium", "chromium-browser", "google-chrome");

export const launchBrowser = (...args) =>
  chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic", ...args] });
