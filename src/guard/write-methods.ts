/** OpenClaw's methods that spend the write budget, under the scope that each needs. */
const BY_SCOPE = {
  "operator.admin": `
    config.apply config.patch gateway.restart.request gateway.suspend.prepare gateway.suspend.handoff
    plugins.install plugins.setEnabled plugins.uninstall plugins.refresh plugins.reload plugins.controlUi.reload
    update.run update.hold update.report worktrees.remove worktrees.restore worktrees.gc
    cron.add cron.update cron.remove cron.run secrets.store.set secrets.store.delete
    models.authLogin models.authLogout models.authOrderSet models.authRefresh models.authSetApiKey
    environments.create environments.destroy environments.prepare
    environments.session.create environments.session.destroy
    tools.github.configure tools.github.authorize.start tools.github.authorize.poll tools.github.authorize.cancel
    attach.grant claws.monitors claws.packages.remove mcp.authLogin migrations.memory.apply skills.proposals.evaluate`,
  // OpenClaw picks the scope of `sessions.dispatch` and `sessions.move` from their params. The budget is spent before
  // params are read, so they are listed under the lower scope.
  "operator.write": `
    worktrees.create projects.add portal.open portal.close sessions.reclaim sessions.companion.reset
    sessions.github.confirm sessions.title.prepare sessions.dispatch sessions.move`,
  "operator.read": `
    users.github.authorize.start users.github.authorize.poll users.github.authorize.cancel users.github.disconnect`,
  "operator.sessions.write": "sessions.github.publish",
};

/** The scope that each write method needs. */
export const WRITE_METHODS: ReadonlyMap<string, string> = new Map(
  Object.entries(BY_SCOPE).flatMap(([scope, names]) =>
    names
      .trim()
      .split(/\s+/)
      .map((name) => [name, scope] as const),
  ),
);
