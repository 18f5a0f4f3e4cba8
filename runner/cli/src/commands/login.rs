//! `login` and `logout`.

use proofmark_gateway::chatgpt::{Account, SignIn};

use crate::api::context::Context;
use crate::args::LoginArgs;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};

/// Prints the address to open, and stores the tokens once the browser is back.
pub async fn login(args: &LoginArgs, context: &Context) -> Outcome {
    let account = Account::of(&context.env);
    let sign_in =
        SignIn::begin(&account, &args.issuer, &args.api, args.port).await.map_err(failed)?;
    console::note("Open this in a browser on this machine:");
    console::result(sign_in.address());
    sign_in.finish(&account).await.map_err(failed)?;
    console::note(&format!("signed in; the tokens are in {}", account.path().display()));
    Ok(Exit::Success)
}

/// Revokes the tokens, and removes them.
pub async fn logout(context: &Context) -> Outcome {
    let was_signed_in = Account::of(&context.env).sign_out().await.map_err(failed)?;
    console::note(if was_signed_in { "signed out" } else { "nobody is signed in" });
    Ok(Exit::Success)
}

fn failed(message: String) -> Stop {
    Stop { exit: Exit::NotJudged, message }
}
