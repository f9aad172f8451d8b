// Makes seeded calls to npm's redis-rank, and prints each with its answer.
//
//   node redis_rank.js HOST PORT
const Redis = require("ioredis");
const { Leaderboard, LeaderboardMatrix, PeriodicLeaderboard } = require("redis-rank");

let state = 1;
const below = (limit) => (state = (state * 48271) % 2147483647) % limit;
const pick = (choices) => choices[below(choices.length)];
const player = () => `player${below(20)}`;
const score = () => (below(40) - 10) / 4;
const now = () => new Date(2020, 0, 1 + below(3));

// Some of its scripts fail for an absent player, on Redis too.
function errorReply(error) {
  if (error.name !== "ReplyError") throw error;
  return error.message;
}

async function exercise(target, calls, rounds) {
  for (let round = 0; round < rounds; round++) {
    const [method, ...words] = pick(calls());
    const answer = await target[method](...words).catch(errorReply);
    console.log(JSON.stringify([method, words, answer]));
  }
}

const boardCalls = () => [
  ["updateOne", player(), score()],
  ["update", [1, 2, 3].map(() => ({ id: player(), value: score() }))],
  ["remove", player()],
  ["score", player()],
  ["rank", player()],
  ["find", player()],
  ["at", below(12)],
  ["list", below(5), below(15)],
  ["listByScore", score(), score()],
  ["top", below(9)],
  ["bottom", below(9)],
  ["around", player(), below(4), below(2) === 0],
  ["count"],
];

function matrixCalls() {
  const order = [pick(["world", "today"]), pick(["kills", "time"])];
  return [
    ["update", [1, 2, 3].map(() => ({ id: player(), values: { kills: score(), time: score() } }))],
    ["remove", player()],
    ["find", player()],
    ["list", ...order, 1 + below(5), 5 + below(9)],
    ["top", ...order, 1 + below(9)],
    ["bottom", ...order, 1 + below(9)],
    ["around", ...order, player(), below(4), below(2) === 0],
    ["count"],
  ];
}

async function main(client) {
  for (const sortPolicy of ["high-to-low", "low-to-high"])
    for (const updatePolicy of ["replace", "aggregate", "best"])
      for (const limitTopN of [0, 8]) {
        const key = `${sortPolicy}:${updatePolicy}:${limitTopN}`;
        const board = new Leaderboard(client, key, { sortPolicy, updatePolicy, limitTopN });
        await exercise(board, boardCalls, 60);
      }

  const sum = { sortPolicy: "high-to-low", updatePolicy: "aggregate" };
  const least = { sortPolicy: "low-to-high", updatePolicy: "best" };
  const days = new PeriodicLeaderboard(client, "days", {
    leaderboardOptions: sum,
    cycle: "daily",
    now,
  });
  for (let visit = 0; visit < 6; visit++) await exercise(days.getLeaderboardNow(), boardCalls, 20);
  console.log(JSON.stringify((await days.getExistingKeys()).sort()));

  const matrix = new LeaderboardMatrix(client, "matrix", {
    dimensions: [{ name: "world" }, { name: "today", cycle: "daily" }],
    features: [
      { name: "kills", options: sum },
      { name: "time", options: least },
    ],
    now,
  });
  await exercise(matrix, matrixCalls, 200);
}

const client = new Redis(Number(process.argv[3]), process.argv[2]);
main(client).finally(() => client.disconnect());
