// An OpenID Connect provider on loopback. Its sign-in page asks only for an account, and consents to all.
// Run it in the folder of its installation, with this file on standard input and { port, client, accounts } as the argument.

import Provider from "oidc-provider";

const { port, client, accounts } = JSON.parse(process.argv.at(-1));
const provider = new Provider(`http://localhost:${port}`, {
  clients: [client],
  claims: { openid: ["sub"], profile: ["name", "realm"] },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  const { params } = await provider.interactionDetails(context.req, context.res);
  const { account: accountId, cancel } = context.query;
  if (accountId === undefined) {
    context.body = '<form><input name="account"><button>Go on</button><button name="cancel" value="1">Cancel</button></form>';
    return;
  }
  let result = { error: "access_denied" };
  if (!cancel) {
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    result = { login: { accountId }, consent: { grantId: await grant.save() } };
  }
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

provider.listen(port, "127.0.0.1");
