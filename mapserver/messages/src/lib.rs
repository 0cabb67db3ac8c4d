//! Game messages of the Fangate map server.
