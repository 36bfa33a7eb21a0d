// What the tests that drive Chromium share.
import type { Browser, BrowserContextOptions, Locator } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from '../../../scripts/lib/chromium.js';
import type { DashboardOptions } from '../../../src/server/dashboard/index.js';
import { startUi } from './runs.js';

export const eventually = <T>(read: () => T | Promise<T>) => expect.poll(read, { timeout: 60_000, interval: 100 });

export const textsOf = (locator: Locator) =>
  eventually(async () => (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim()));

export const having = (...parts: string[]) => parts.map((part) => expect.stringContaining(part));

/** One Chromium for a block of tests. Each page ends with its test, which fails if the page has thrown. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  async function newPage(options?: BrowserContextOptions) {
    const page = await browser.newPage(options);
    const faults: string[] = [];
    page.on('pageerror', ({ message }) => faults.push(message));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    return page;
  }

  /** Starts a dashboard, and opens one of its views. */
  async function open(options: Partial<DashboardOptions>, view: string, pageOptions?: BrowserContextOptions) {
    const server = await startUi(options);
    onTestFinished(server.close);
    const page = await newPage(pageOptions);
    await page.goto(`${server.link}#/${view}`);
    return { page, server, go: (other: string) => page.goto(`${server.url}/#/${other}`) };
  }
  return { newPage, open };
}
