"""How images get into the spool. Nothing here needs the database, so receiving goes on while that is down."""
