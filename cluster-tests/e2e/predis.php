<?php
// Adds to a score and reads it back, with Predis's defaults. The arguments are the sentinels.
require 'Predis/Autoloader.php';
Predis\Autoloader::register();

$client = new Predis\Client(array_slice($argv, 1),
                            ['replication' => 'sentinel', 'service' => 'mymaster']);
$before = $client->zscore('board', 'ann');
$client->zincrby('board', 50, 'ann');
echo json_encode([$before, $client->zscore('board', 'ann')]);
