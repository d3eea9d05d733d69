"""The reviewer, and the one chat client that the judge shares."""
