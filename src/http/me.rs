//! `/v1/me`.

use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::params::Params;
use crate::access::Caller;
use crate::model::Result;

#[derive(Serialize, ToSchema)]
pub struct Me {
    workspace: String,
    read_only: bool,
}

/// Show the workspace of the key that is sent, and whether it may write
#[utoipa::path(get, path = "/v1/me", tag = "access", responses((status = 200, description = "The caller", body = Me)))]
pub async fn get_me(caller: Extension<Caller>, params: Params) -> Result<Json<Me>> {
    params.finish()?;
    Ok(Json(Me {
        workspace: caller.workspace.clone(),
        read_only: caller.read_only,
    }))
}
