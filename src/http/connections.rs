//! `/v1/connections`.

use axum::{Extension, Json};

use super::App;
use super::answers::List;
use super::params::Params;
use crate::access::Caller;
use crate::connections::ConnectionInfo;
use crate::model::Result;

/// List the places that jobs may read and write
#[utoipa::path(get, path = "/v1/connections", tag = "connections", responses((status = 200, description = "All of them", body = List<ConnectionInfo>)))]
pub async fn list_connections(
    app: App,
    caller: Extension<Caller>,
    params: Params,
) -> Result<Json<List<ConnectionInfo>>> {
    params.finish()?;
    Ok(List::of(app.connections.list(&caller.workspace).await?, None))
}
