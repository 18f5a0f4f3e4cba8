//! A ChatGPT plan as a provider, by OpenAI's "Sign in with ChatGPT" for open-source programs.
//!
//! [`SignIn`] gets the tokens, and an [`Account`] keeps them fresh. They are a bearer for the Responses
//! API, which the gateway adds as it does a key.

mod account;
mod limits;
mod oauth;
mod sign_in;

pub use account::Account;
pub(crate) use limits::fit;
pub use sign_in::SignIn;
